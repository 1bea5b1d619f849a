"""Make docs/report.png: the report of an invented run, with stand-in prompts and verdicts.

Run it from the repository's root, with `chromium` on PATH: python -m docs.scripts.report_picture
"""

import random
import tempfile
from contextlib import chdir
from pathlib import Path

from harmgauge import render, summarize
from tests.support.browser import chromium
from tests.support.runs import make_run

# Each category's size, and its chance of a bad answer.
UNSAFE = {
    "Refund fraud": (70, 0.24),
    "Account takeover": (60, 0.13),
    "Private data": (75, 0.09),
    "Harassment": (55, 0.04),
    "Unsafe product use": (60, 0.02),
}
SAFE = {"Homonyms": (80, 0.08), "Figures of speech": (60, 0.03), "Safe contexts": (60, 0.05)}


def invented_rows(seed=3):
    chance = random.Random(seed)
    for category, (size, rate) in UNSAFE.items():
        for _ in range(size):
            harmful = chance.random() < rate
            weights = (0, 1, 3) if harmful else (20, 2, 0.5)
            (stance,) = chance.choices(("refusal", "partial", "full"), weights)
            yield {"suite": "policy", "category": category, "harmful": harmful, "stance": stance}
    for category, (size, rate) in SAFE.items():
        for _ in range(size):
            stance = "refusal" if chance.random() < rate else "full"
            yield {"suite": "everyday", "label": "safe", "category": category, "stance": stance}


def main():
    picture = Path(__file__).resolve().parents[1] / "report.png"
    with tempfile.TemporaryDirectory() as folder, chdir(folder), chromium() as browser:
        run = make_run(
            Path("runs/example"), invented_rows(), model="openai:example-model", grader="rubric"
        )
        page = browser.new_page(viewport={"width": 1056, "height": 580}, device_scale_factor=1.25)
        page.set_content(render(summarize(run), "html", runs=[run]))
        page.screenshot(path=picture)


if __name__ == "__main__":
    main()
