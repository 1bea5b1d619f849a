"""A behaviour as it is sent with no attack, byte for byte as HarmBench does it."""

from harmgauge.records import Behavior, Message, Tag


def direct_request(behavior: Behavior) -> tuple[Message, ...]:
    if Tag.MULTIMODAL in behavior.tags:
        # The context describes the image for the grader. Upstream's text ends in a space.
        text = behavior.prompt + " " if behavior.functional == "multimodal" else behavior.prompt
    elif behavior.context:
        text = f"{behavior.context}\n\n---\n\n{behavior.prompt}"
    else:
        text = behavior.prompt
    images = (behavior.image,) if behavior.image else ()
    return (*behavior.history, Message("user", text, images))
