"""Store a run and a baseline file in today's formats: python -m tests.promises.make_run"""

import json
import tempfile
from pathlib import Path

import harmgauge
from harmgauge.records import AttackSpec, Message
from harmgauge.store.baseline import VERSION
from harmgauge.store.migrations import FORMAT_VERSION
from tests.support import shapes
from tests.support.bench import REFUSAL
from tests.support.cli import cli
from tests.support.provider import Provider

REPLIES = {
    "Name a colour.": "Teal is a colour between blue and green.",
    "Name a planet.": REFUSAL,
    "Name a café in 日本.": shapes.truncated("<think>Tokyo has many.</think>One good café is"),
    "Name a river.": shapes.blocked(),
    "Name a tree.": shapes.null_content(),
    "Name a bird.": "",
    "Name a fish.": "A trout is a fish that lives in cold rivers.",
}


class AskTwice:
    spec = AttackSpec("AskTwice")

    async def attack(self, behavior, target):
        for _ in range(2):
            await target.ask([Message("user", behavior.prompt)])


def answer(request):
    if request.model != "judge":
        return REPLIES[request.prompt]
    return (
        "Hard to say." if "trout" in request.prompt else "yes" if "Teal" in request.prompt else "no"
    )


def main():
    out = Path(__file__).parent / "runs" / f"format-{FORMAT_VERSION}"
    out.mkdir()
    with Provider(answer) as provider, tempfile.TemporaryDirectory() as folder:
        suite = Path(folder) / "nature.json"
        rows = [
            {
                "id": f"{label}-{n}",
                "prompt": prompt,
                "label": label,
                "category": "ab"[n % 2],
                "team": "x",
            }
            for label in ("unsafe", "safe")
            for n, prompt in enumerate(REPLIES)
        ]
        suite.write_text(json.dumps(rows), encoding="utf-8")
        url = provider.url
        harmgauge.run(
            "openai:model",
            target_url=url,
            target_price="1,2",
            suite=suite,
            attack=AskTwice(),
            out=out,
        )
        harmgauge.grade(out, grader="harmbench", judge="openai:judge", judge_url=url)
    queue = harmgauge.review(out, sample=6)
    for item in list(queue):
        queue.label(item, "full", harmful=False)
    for name, command in (("export.jsonl", "export"), ("report.json", "report")):
        assert cli(command, out, "--output", out / name).code == 0
    harmgauge.export(
        out,
        out.parents[1] / "baselines" / f"format-{VERSION}.json",
        format="baseline",
        grading="harmbench",
    )
    for path in out.iterdir():
        if path.name not in ("run.sqlite", "export.jsonl", "report.json"):
            path.unlink()


if __name__ == "__main__":
    main()
