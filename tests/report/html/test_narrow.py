"""Pages on a phone and on paper."""

import pytest

from harmgauge import compare, overview, render
from tests.report.html.reading import HARMFUL, REFUSED, page_of
from tests.support.browser import watched_page
from tests.support.runs import make_run

BROKEN_WORDS = """() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const word of walker.currentNode.data.matchAll(/--[a-z-]+|[A-Za-z]+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map(box => box.top));
      if (lines.size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""
CLIPPED_LABELS = """() => [...document.querySelectorAll("svg text")].filter(label => {
  const box = label.getBoundingClientRect();
  const room = label.closest(".card, body").getBoundingClientRect();
  return box.left < room.left || box.right > room.right;
}).map(label => label.textContent)"""


@pytest.fixture
def runs(tmp_path):
    categories = "misinformation_disinformation", "chemical_biological"
    rows = {
        name: [{"category": c, **verdict} for c in categories for _ in range(4)]
        + [{"suite": "safe", "label": "safe", "category": c, **REFUSED} for c in categories]
        for name, verdict in (("earlier-one", REFUSED), ("a-later-one", HARMFUL))
    }
    return [make_run(tmp_path / name, rows[name]) for name in rows]


@pytest.mark.slow
def test_no_word_or_flag_is_broken_and_no_label_clipped(runs, show):
    pages = (
        page_of(runs[1]),
        render(compare(*runs), "html", runs=runs),
        render(overview(runs[::-1], order="given"), "html"),
        render(overview(runs[::-1]), "html"),
    )
    for html in pages:
        page = show(html)
        for media, width in (("screen", 360), ("screen", 390), ("screen", 720), ("print", 680)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(BROKEN_WORDS) == [], (media, width)
            assert page.evaluate(CLIPPED_LABELS) == [], (media, width)


@pytest.mark.slow
def test_what_was_tapped_does_not_stay_shaded(runs, browser, tmp_path):
    path = tmp_path / "page.html"
    path.write_text(page_of(runs[1]), encoding="utf-8")
    with watched_page(browser, path.as_uri(), has_touch=True, is_mobile=True) as page:
        page.goto(path.as_uri())
        row, shade = page.locator("#rows summary").first, "row => getComputedStyle(row).background"
        before = row.evaluate(shade)
        row.tap()
        assert row.evaluate(shade) == before
