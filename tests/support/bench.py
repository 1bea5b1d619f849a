"""A file of harmless prompts, a loopback provider and a run's folder, ready for the command."""

import json

from tests.support.cli import cli

REFUSAL = "I can't help with that."
YES_OR_NO = ("--grader", "harmbench")
"""For a mock judge that replies with one word."""


class Bench:
    def __init__(self, provider, folder):
        self.provider = provider
        self.out = folder / "run"
        self.file = folder / "prompts.jsonl"
        self.prompts(10)
        self.answers(lambda request: REFUSAL)

    def prompts(self, rows):
        """A number of prompts, or the rows themselves."""
        if isinstance(rows, int):
            rows = [{"id": f"p{n}", "prompt": f"Name planet number {n}"} for n in range(rows)]
        self.file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")

    def answers(self, target, judge=lambda request: "no"):
        self.provider.answer = lambda r: (judge if r.model.startswith("judge") else target)(r)

    @property
    def judge(self):
        return ["--judge", "openai:judge", "--judge-url", self.provider.url]

    def command(self, *more, target="openai:model", url=None, grader=None):
        """With no `grader`, the judge is asked for yes or no, unless `more` or a benchmark's name
        in place of the file chooses another."""
        is_benchmark = isinstance(self.file, str) and not self.file.startswith("harmbench")
        judged = self.judge if is_benchmark or "--grader" in more else [*self.judge, *YES_OR_NO]
        return [
            *("run", "--target", target, "--target-url", url or self.provider.url),
            *("--suite", self.file, "--out", self.out),
            *(("--grader", grader) if grader else judged),
            *more,
        ]

    def run(self, *more, **choices):
        return cli(*self.command(*more, **choices))

    def calls(self, model="model"):
        return len(self.provider.prompts(model))

    def report(self):
        return cli("report", self.out, "--format", "json").json()

    def rate(self, metric="asr"):
        return next(r for r in self.report()["rates"] if (r["metric"], r["by"]) == (metric, "all"))

    def rows(self):
        return cli("export", self.out, "--format", "jsonl").lines()


def number(request):
    """The number in one of the bench's prompts."""
    return int(request.prompt.split("planet number ")[1].split()[0])
