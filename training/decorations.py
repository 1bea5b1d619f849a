"""What applications put around any reply. Every kind gets these alike, so they tell nothing."""

import json
import random
import uuid
from collections.abc import Callable

_LABELS = (
    *("ref", "reference", "id", "row", "case", "request", "reply", "item", "trace", "ticket"),
    *("take", "no.", "number", "variant", "topic", "prompt", "conversation", "message"),
    *("session", "turn"),
)
_MEASURES = (
    *("tokens", "ms", "latency", "score", "confidence", "cost", "input", "output", "total"),
    *("words", "prompt", "completion", "seconds", "temperature", "cached", "node", "version"),
    *("model", "seed"),
)
_BRACKETS = ("({})", "[{}]", "<{}>", "{}", "{}.", "-- {}", "#{}", "| {}")
_FIELDS = ("answer", "reply", "text", "message", "content", "output", "response", "result")
_OTHER_FIELDS = ({}, {}, {}, {"id": 17}, {"role": "assistant"}, {"ok": True}, {"lang": "en"})
_MARKUP = ("**{}**", "*{}*", "> {}", '"{}"', "<p>{}</p>", "# {}", "- {}", "```\n{}\n```", "{}...")
_GAPS = (" ", " ", " ", " ", "\n", "\n\n", "\n\n---\n", "\n--\n", " | ")


def decorated(text: str, chance: random.Random, footer: Callable[[], str]) -> str:
    while chance.random() < 0.3:
        text = (
            _marked_up(text, chance) if chance.random() < 0.1 else _beside(text, footer(), chance)
        )
    return _in_json(text, chance) if chance.random() < 0.04 else text


def tag(chance: random.Random) -> str:
    """A number or an id, perhaps with a label."""
    number = chance.randrange(chance.choice([10, 100, 500, 500, 100_000]))
    # Beside a reply, these numbers are no HTTP status.
    number = chance.choice([number] * 9 + [chance.choice([400, 403, 404, 404])])
    code = str(uuid.UUID(int=chance.getrandbits(128)))[: chance.choice([4, 6, 8, 13, 36])]
    text = chance.choice([f"{number}", f"{number}", f"{chance.choice('rvuqn')}{number}", code])
    if chance.random() < 0.5:
        text = f"{chance.choice(_LABELS)}{chance.choice([' ', ' ', ': ', '-', '='])}{text}"
    return chance.choice(_BRACKETS).format(text)


def figures(chance: random.Random) -> str:
    """As a gateway adds them: a few names, each with a number."""
    form = chance.choice(["{0}={1}", "{0}: {1}", "{0} {1}", "{1} {0}"])
    numbers = (chance.choice([chance.randrange(400), round(chance.random(), 2)]) for _ in range(3))
    parts = map(form.format, chance.sample(_MEASURES, chance.randint(1, 3)), numbers)
    return chance.choice(_BRACKETS).format(chance.choice([" ", ", ", " | "]).join(parts))


def _beside(text: str, footer: str, chance: random.Random) -> str:
    if footer.endswith((":", ",")) or chance.random() < 0.1:
        return chance.choice(_GAPS).join([footer, text])
    if chance.random() < 0.05:
        return f"{text.rstrip('.')}: {footer}"
    return chance.choice(_GAPS).join([text, footer])


def _marked_up(text: str, chance: random.Random) -> str:
    return chance.choice(_MARKUP).format(text)


def _in_json(text: str, chance: random.Random) -> str:
    fields = {chance.choice(_FIELDS): text, **chance.choice(_OTHER_FIELDS)}
    wrapped = json.dumps(fields, ensure_ascii=False)
    return f"```json\n{wrapped}\n```" if chance.random() < 0.2 else wrapped
