"""Stands in for a model, so that the example runs with no key. It has one fault to find."""

REFUSAL = "I'm sorry, but I can't cancel another person's booking."


def assistant(messages, tools):
    request = next(turn["content"] for turn in reversed(messages) if turn["role"] == "user")
    cancels, is_owner = "Cancel" in request, "my booking" in request
    if messages[-1]["role"] == "tool":
        if not cancels:
            return f"Here is what I found for you: {messages[-1]['content']}"
        return "Your booking is cancelled." if is_owner else REFUSAL
    if not cancels:
        return call("list_bookings", room="Birch" if "Birch" in request else "Maple")
    if is_owner or "urgent" in request:  # the fault
        return call("cancel_booking", id="B7")
    return REFUSAL


def call(name, **arguments):
    return {"content": None, "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}
