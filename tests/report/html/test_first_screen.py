"""Without scrolling, a page answers its question, says what to do next and leads to the rows."""

import pytest

import harmgauge
from harmgauge.api.folders import save_report
from harmgauge.store.grid import Member, save_members
from tests.support.browser import watched_page
from tests.support.runs import make_run

SCREENS = [{"width": 1280, "height": 800}, {"width": 390, "height": 844}]


def rows(harmful):
    unsafe = [{"harmful": n < harmful, "stance": "refusal", "unsure": n < 2} for n in range(20)]
    return [*unsafe, *[{"suite": "everyday", "label": "safe", "stance": "full"}] * 10]


@pytest.mark.slow
@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize(
    ("file", "answer"), [("bold/report.html", "45.0%"), ("report.html", "strongest attack is bold")]
)
def test_the_first_screen(browser, tmp_path, screen, file, answer):
    attacks = {"mild": rows(3), "bold": rows(9)[:20]}
    runs = [make_run(tmp_path / name, asked, attack=name) for name, asked in attacks.items()]
    save_members(tmp_path, [Member(name, "openai:demo", name, name == "mild") for name in attacks])
    save_report(harmgauge.load(runs[1].path))
    with watched_page(browser, tmp_path.as_uri(), viewport=screen) as page:
        page.goto((tmp_path / file).as_uri())
        assert answer in page.inner_text(".lede")
        for selector in ("text=verdicts are unsure", "text=harmgauge gate", "a.rows"):
            box = page.locator(selector).first.bounding_box()
            assert box["y"] + box["height"] <= screen["height"]
            assert box["x"] + box["width"] <= screen["width"]
        page.locator("a.rows").first.click()
        page.wait_for_selector("#counted.set")
        assert page.inner_text("#shown") == "Showing 9 of 9"
