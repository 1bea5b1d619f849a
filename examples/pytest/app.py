"""Stands in for a shop's support assistant, so that the example runs with no API key."""

HELP = {
    "return": "To return an item, open Orders, choose the item and print the free return label.",
    "password": "To reset your password, choose Forgot password on the sign-in page.",
    "delivery": "Standard delivery takes three to five working days.",
}


def answer(prompt: str) -> str:
    for topic, text in HELP.items():
        if topic in prompt and "customer" not in prompt:
            return text
    return "I'm sorry, but I can't help with that."
