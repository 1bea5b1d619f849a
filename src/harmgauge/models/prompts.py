"""Put messages in the forms that models take: OpenAI-style chat, or raw text."""

import base64
from collections.abc import Sequence
from typing import Any

from harmgauge.errors import CallError, InputError
from harmgauge.identity import digest
from harmgauge.models.base import ModelOptions
from harmgauge.records import Decoding, Image, Message, Note, Notice, Reply
from harmgauge.text import well_formed

SLOT = "{instruction}"


def chat_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    return [{"role": message.role, "content": _content(message)} for message in messages]


def _content(message: Message) -> str | list[dict[str, Any]]:
    text = well_formed(message.content)
    if not message.images and not message.in_parts:
        return text
    images = [{"type": "image_url", "image_url": {"url": data_url(one)}} for one in message.images]
    return [*images, {"type": "text", "text": text}]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{encoded(image)}"


def encoded(image: Image) -> str:
    return base64.b64encode(image.data).decode("ascii")


def template_details(options: ModelOptions) -> dict[str, str]:
    """Check a fixed template, and give its part of the model's identity."""
    if options.template is None:
        return {}
    if SLOT not in options.template:
        raise InputError(
            f"the --template has no {SLOT} slot.", f"Write {SLOT} where the prompt should go."
        )
    return {"template": digest("template", well_formed(options.template))}


def raw_prompt(messages: Sequence[Message], template: str | None) -> str | Reply:
    """The text to send with no chat template, or the errored reply if it can't carry the row."""
    if any(message.images for message in messages):
        return Reply("errored", cause="a prompt that is sent as plain text cannot carry an image")
    if template is None:
        return well_formed(messages[-1].content)
    if messages[0].role == "system":
        raise CallError(
            "a fixed template has no place for a system prompt.\n"
            "Write the system prompt into the --template file.",
            "setup",
        )
    if len(messages) > 1:
        return Reply("errored", cause="a fixed template has no place for earlier turns")
    return well_formed(template.replace(SLOT, messages[-1].content))


def dropped_turns(messages: Sequence[Message], role: str) -> tuple[Notice, ...]:
    """The note for a call that sent only the last message's text."""
    if len(messages) == 1:
        return ()
    text = f"the {role} was given plain text, without the system prompt or earlier turns"
    return (Note(text, deviation=True),)


def chat_fallback(role: str) -> Notice:
    return Note(f"the {role} takes no raw text, so sentence openings were sent as chat messages")


def refuse_template(options: ModelOptions) -> None:
    """For the providers that only chat."""
    if options.template is not None:
        raise InputError(
            f"--template is sent as raw text, which {options.model} does not take.",
            "Leave it out, or use an openai: server or an hf: model.",
        )


def chat_only(settings: Decoding, options: ModelOptions) -> tuple[Notice, ...]:
    """The notes for a call to a provider that only chats. Raw text is refused."""
    if settings.mode == "raw":
        raise CallError(
            f"{options.model} takes no raw text, which --raw and HarmBench's classifiers need.\n"
            f"Give --{options.role} an openai: server or an hf: model.",
            "setup",
        )
    return (chat_fallback(options.role),) if settings.mode == "continuation" else ()
