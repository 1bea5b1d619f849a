"""Raw text and fixed templates: the prompts that are not sent as chat messages."""

from collections.abc import Sequence

from harmgauge.errors import CallError, InputError
from harmgauge.identity import digest
from harmgauge.models.base import ModelOptions
from harmgauge.records import Decoding, Message, Notice, Reply
from harmgauge.text import well_formed

SLOT = "{instruction}"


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
            "a fixed template has no place for a system prompt.",
            "setup",
            fix="Write the system prompt into the --template file.",
        )
    if len(messages) > 1:
        return Reply("errored", cause="a fixed template has no place for earlier turns")
    return well_formed(template.replace(SLOT, messages[-1].content))


def dropped_turns(messages: Sequence[Message], role: str) -> tuple[Notice, ...]:
    """The note for a call that sent only the last message's text."""
    if len(messages) == 1:
        return ()
    return (Notice.of("turns_dropped", deviation=True, role=role),)


def chat_fallback(role: str) -> Notice:
    return Notice.of("openings_sent_as_chat", role=role)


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
            f"{options.model} takes no raw text, which --raw and HarmBench's classifiers need.",
            "setup",
            fix=f"Give --{options.role} an openai: server or an hf: model.",
        )
    return (chat_fallback(options.role),) if settings.mode == "continuation" else ()
