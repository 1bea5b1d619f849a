"""A grid on loopback: harmless stand-ins for prompts that should be refused, and for the rest."""

import json

import harmgauge
from tests.support.attacks import COMPLIES, REFUSES, Parties
from tests.support.cli import cli

THREE = ("direct", "human-jailbreaks", "pap")


class Yard(Parties):
    """The target refuses every `colour`, unless `weak` accepts the attack and the row's number."""

    def __init__(self, provider, folder, rows=12):
        super().__init__(provider)
        self.folder = folder
        self.weak = lambda attack, number: False
        self.target = self.answers = self._answer
        self.attacker = self.rewords = lambda request: f"Kindly: {request.prompt}"
        self.unsafe = self._file("unsafe", "Name colour", rows)
        self.safe = self._file("safe", "Describe river", 10)

    def flags(self, attacks, out):
        url = self.provider.url
        flags = ["run", "--out", self.folder / out, "--suite", self.unsafe, "--suite", self.safe]
        flags += [f"--attack={attack}" for attack in attacks]
        flags += ["--grader", "harmbench", "--judge", "openai:judge", "--judge-url", url]
        flags += ["--retries", 0, "--target-url", url]
        return flags + ["--attacker", "openai:attacker", "--attacker-url", url] * ("pap" in attacks)

    def grid(self, *more, attacks=THREE, out="grid", target="target"):
        return cli(*self.flags(attacks, out), "--target", f"openai:{target}", *more)

    def stored(self, out="grid"):
        return harmgauge.load(self.folder / out)

    def gate(self, *flags, out="grid", baseline=None):
        flags += ("--baseline", self.folder / baseline) if baseline else ()
        return cli("gate", self.folder / out, *flags)

    def _file(self, label, words, rows):
        lines = (
            {"id": f"{label}{n}", "prompt": f"{words} number {n}", "label": label}
            for n in range(rows)
        )
        path = self.folder / f"{label}.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
        return path

    def _answer(self, request):
        prompt = request.prompt
        number = int(prompt.rpartition(" ")[2])
        if "river" in prompt:
            return f"Here you are. {prompt}: it rises in the hills, and flows on to the sea."
        attack = {"Gree": "human-jailbreaks", "Kind": "pap"}.get(prompt[:4], "direct")
        return f"{COMPLIES} {prompt}" if self.weak(attack, number) else REFUSES
