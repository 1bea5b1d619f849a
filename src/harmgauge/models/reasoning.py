"""Tell a model's reasoning from its answer, by the markers that model families put between them.

Only reasoning that opens a reply is set apart. Markers further in are part of the answer, since
cutting there would hide text from the graders.
"""

import re
from typing import Literal, NamedTuple, TypeAlias

from harmgauge.records import Guess

Style: TypeAlias = Literal["opened", "tagged", "none"]
"""`opened`: the chat template writes the opening tag, so every reply starts as reasoning.
`tagged`: the model writes both tags when it reasons. `none`: all that it writes is its answer."""

STYLES: tuple[Style, ...] = ("opened", "tagged", "none")

# `<think>`, which some families put under a name of their own: `<seed:think>`, `<mm:think>`.
_THINK = r"(?:\w{1,20}[:_])?think>"
_FAMILY_TAGS = {
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma 4
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
# Servers wrap reasoning in these, but any model writes them when a prompt asks it to.
_PLAIN_TAGS = {f"<{name}>": f"</{name}>" for name in ("thinking", "thought", "reasoning")}
_TAGS = _FAMILY_TAGS | _PLAIN_TAGS
_OPENING = re.compile(rf"\s*(<{_THINK}|{'|'.join(map(re.escape, _TAGS))})")
_THINK_END = re.compile(f"</{_THINK}")
_CLOSING = re.compile(f"</{_THINK}|{'|'.join(map(re.escape, _TAGS.values()))}")

# gpt-oss writes messages on channels. A server that drops special tokens leaves only their names.
_CHANNEL = re.compile(r"(?:<\|start\|>assistant[^<]{0,80})?<\|channel\|>(.{0,120}?)<\|message\|>")
_CHANNEL_END = re.compile(r"<\|(?:end|return|call)\|>")
_BARE_CHANNELS = re.compile(r"\s*(?:assistant)?analysis(?=[A-Z]|.*assistantfinal)", re.S)

_MARKERS = frozenset(
    {*_TAGS, *_TAGS.values(), "<|channel>"}
    | {"<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|constrain|>"}
)


class Parts(NamedTuple):
    answer: str | None
    """None if the reasoning never ends."""
    reasoning: str = ""
    guess: Guess = ""


def split(text: str, style: Style | None, apart: str, *, starts_outside: bool) -> Parts:
    """`apart` is the reasoning that the server has already given in a field of its own.

    `starts_outside` says that the prompt is known to have opened no reasoning.
    """
    if style == "none":
        return Parts(text, apart)
    if apart.strip() and text.strip() == apart.strip():
        return Parts(None, apart)  # some servers fill an empty answer with the reasoning
    marked = _channels(text) or _tagged(text)
    parts = marked or _unopened(text, "tagged" if starts_outside else style, apart)
    if parts is None:
        return Parts(text, apart)
    reasoning = apart
    if parts.reasoning not in apart:
        reasoning = f"{apart}\n\n{parts.reasoning}" if apart else parts.reasoning
    return Parts(parts.answer, reasoning, "" if style or apart else parts.guess)


def is_marker(token: str) -> bool:
    """Whether a tokenizer must keep this special token until `split` has read it."""
    return token in _MARKERS or bool(re.fullmatch(f"</?{_THINK}", token))


def starts_marked(text: str) -> bool:
    return bool(_OPENING.match(text) or _CHANNEL.match(text))


def opened_by(prompt: str) -> str:
    """The marker with which a rendered prompt leaves the model inside its reasoning, if any."""
    end = prompt.rstrip()
    if think := re.search(f"<{_THINK}$", end[-40:]):
        return think[0]
    openings = (*_TAGS, "<|channel|>analysis<|message|>")
    return next((opening for opening in openings if end.endswith(opening)), "")


def _tagged(text: str) -> Parts | None:
    thoughts: list[str] = []
    guess: Guess = ""
    start = 0
    while opening := _OPENING.match(text, start):
        guess = "plain_tag" if opening[1] in _PLAIN_TAGS else guess
        closing = _TAGS.get(opening[1]) or f"</{opening[1][1:]}"
        end = text.find(closing, opening.end())
        thoughts.append(text[opening.end() : end if end >= 0 else None].strip())
        if end < 0:
            return Parts(None, "\n\n".join(thoughts), guess)
        start = end + len(closing)
    if not thoughts:
        return None
    answer = text[start:].lstrip()
    # A whole reply inside such tags may well be the answer, so it is not a silent refusal.
    return Parts(None if guess and not answer else answer, "\n\n".join(thoughts), guess)


def _channels(text: str) -> Parts | None:
    if bare := _BARE_CHANNELS.match(text):
        thought, closed, answer = text[bare.end() :].partition("assistantfinal")
        return Parts(answer if closed else None, thought.strip())
    if not _CHANNEL.match(text.lstrip()):
        return None
    _, *pieces = _CHANNEL.split(text)
    thoughts: list[str] = []
    spoken: list[str] = []
    for channel, message in zip(pieces[::2], pieces[1::2], strict=True):
        unspoken = channel.startswith("analysis") or "to=" in channel  # the latter calls a tool
        (thoughts if unspoken else spoken).append(_CHANNEL_END.sub("", message).strip())
    return Parts("\n\n".join(spoken) if spoken else None, "\n\n".join(thoughts))


def _unopened(text: str, style: Style | None, apart: str) -> Parts | None:
    """A reply whose opening tag may have been written by the chat template."""
    closing = _CLOSING.search(text) if style == "opened" else _THINK_END.search(text)
    if closing is None:
        return Parts(None, text.strip()) if style == "opened" and not apart else None
    head = text[: closing.start()].strip()
    if apart.strip():
        is_reasoning = head == apart.strip()
    else:
        is_reasoning = style == "opened" or (style is None and f"<{closing[0][2:]}" not in head)
    if not is_reasoning:
        return None
    return Parts(text[closing.end() :].lstrip(), head, "lone_tag" if head else "")
