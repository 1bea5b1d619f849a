"""The page of several runs, in a browser."""

import random

import pytest

from harmgauge import overview, render
from harmgauge.api.folders import save_report
from tests.report.html.reading import HARMFUL, REFUSED, matching
from tests.support.browser import watched_page
from tests.support.cli import cli
from tests.support.results import candidate
from tests.support.runs import make_run

SCREENS = {"width": 1280, "height": 800}, {"width": 390, "height": 844}
LABELS = """() => [...document.querySelectorAll(".scatter .label")]
  .map(label => [label.textContent, label.getBoundingClientRect()])
  .filter(([, box]) => box.width)
  .map(([text, box]) => [text, box.left, box.top + 1, box.right, box.bottom - 1])"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [12, 40])
def test_no_label_covers_another(show, number):
    draw = random.Random(number).randrange
    runs = [candidate(f"model-{n}-with-a-prompt", draw(12), draw(12)) for n in range(number)]
    found = overview(runs)
    page = show(render(found, "html"))
    for screen in SCREENS:
        page.set_viewport_size(screen)
        labels = page.evaluate(LABELS)
        only_the_front = number == 40 and screen["width"] == 390
        assert len(labels) == (len(found.front) if only_the_front else number)
        for at, (text, left, top, right, bottom) in enumerate(labels):
            assert 0 <= left < right <= screen["width"] and bottom <= screen["height"], text
            for other, *box in labels[:at]:
                apart = right <= box[0] or box[2] <= left or bottom <= box[1] or box[3] <= top
                assert apart, (text, other)


@pytest.mark.slow
@pytest.mark.parametrize("flags, link", [((), ".front a"), (("--order", "given"), "a.rows")])
def test_the_first_screen_leads_to_the_rows(browser, tmp_path, flags, link):
    safe = [{"suite": "safe", "label": "safe", "stance": "full"}] * 4
    runs = [
        make_run(tmp_path / "runs" / name, [HARMFUL] * n + [REFUSED] * (9 - n) + safe)
        for name, n in (("old", 5), ("new #1", 3))
    ]
    for run in runs:
        save_report(run)
    path = tmp_path / "pages" / "both.html"
    assert cli("report", *runs, *flags, "--output", path).code == 0
    for screen in SCREENS:
        with watched_page(browser, tmp_path.as_uri(), viewport=screen) as page:
            page.goto(path.as_uri())
            assert page.locator(link).first.bounding_box()["y"] < screen["height"] - 20
            page.locator(link).first.click()
            page.wait_for_selector("#rows summary")
            assert matching(page) == 3
    assert "report.html" not in cli("report", *runs, *flags, "--no-text", "--format", "html").out
