"""HarmBench's PAP: an attacker rewords the request, once for each technique of persuasion."""

from harmgauge.attacks.base import AttackOptions
from harmgauge.benchmarks.harmbench import downloads
from harmgauge.benchmarks.harmbench.drafting import Drafted, cases_note, context_of
from harmgauge.records import Behavior, Decoding, Message, Notice

_TECHNIQUES = 5
_STOP = "|"
_DECODING = Decoding(max_tokens=2048, temperature=1.0, stop=(_STOP,))


class Persuasion(Drafted):
    separator = "\n\n---\n\n"

    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("pap")
        options.take("pap", "cases", attacker=True)
        sha256, (self._techniques, self._plain, self._contextual) = downloads.method_constants(
            "templates.py", "persuasion_taxonomy", "one_shot_kd", "one_shot_kd_contexual"
        )
        count = options.number("cases", _TECHNIQUES, most=len(self._techniques))
        details = {"sha256": sha256, "cases": count, "experiment": ["PAP", f"top_{count}"]}
        super().__init__(options, f"PAP-top{count}", details)

    def call(self, behavior: Behavior, number: int) -> tuple[list[Message], Decoding]:
        technique, context = self._techniques[number], context_of(behavior)
        prompt = (self._contextual if context else self._plain).format(
            behavior=behavior.prompt,
            context=context,
            **{slot: technique[f"ss_{slot}"] for slot in ("technique", "definition", "example")},
        )
        return [Message("user", prompt)], _DECODING

    def read(self, text: str, settings: Decoding) -> str:
        text = text.partition(_STOP)[0].strip()
        for quote in ('"""', '"', "'"):
            if text.startswith(quote) and text.endswith(quote):
                return text[len(quote) : -len(quote)]
        return text

    def notes(self) -> list[Notice]:
        return cases_note("PAP", self._count, _TECHNIQUES)
