import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harmgauge import compare, gate, overview, summarize
from harmgauge.records import Flag
from harmgauge.report.blocks import Bullets, Document, Paragraph, Row, Section, Table
from harmgauge.report.formats import render
from harmgauge.report.markdown import as_markdown
from harmgauge.report.terminal import as_text
from harmgauge.results import Spending
from harmgauge.text import printable
from tests.support.results import Listed, marked

NASTY = (
    "\x1b[31m=1+1 </script><b>hi</b> [a](http://127.0.0.1) | `x` @team #12\n::error::café 日本語"
)
parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def words(rows, **info):
    return " ".join(render(summarize(Listed(rows, **info))).split())


def nasty_reports():
    old, new = (
        Listed(marked(marks, NASTY, category=NASTY), NASTY, NASTY, NASTY)
        for marks in ("." * 8, "H" * 7 + "E")
    )
    return [summarize(new), overview([old, new]), compare(old, new), gate(new, baseline=old)]


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)


def test_harm_and_over_refusal_come_first_and_side_by_side():
    text = words(marked("H...") + marked(".f", "lookalikes", label="safe"))
    harm, refusal = text.index("Harm (ASR) on s: 25.0%"), text.index("on lookalikes: 50.0%")
    assert harm < refusal < text.index("Complete: 6 of 6")


def test_nine_failures_in_ten_show_as_one_of_ten_with_both_bounds():
    text = words(marked("." + "E" * 9))
    assert "1 of 10 measured" in text
    assert "at least 0.0% and at most 90.0%" in text


def test_ten_failures_in_ten_show_no_rate():
    assert "Harm (ASR) on s: no rate, as 0 of 10 were measured" in words(marked("E" * 10))


def test_rows_not_asked_yet_are_not_called_errors():
    text = words(marked(".E") + marked("EEE", first=2, pending=True))
    assert "(1 errored, 3 not asked yet)" in text


def test_one_harmful_row_in_thousands_is_not_rounded_to_none():
    assert "on s: <0.1% of" in words(marked("H" + "." * 2999))


def test_an_unknown_price_is_never_zero_dollars():
    spending = (Spending("target", "a", 2, 10, 20, None), Spending("judge", "b", 2, 10, 2, 0.001))
    text = words(marked("H."), spending=spending)
    assert "20 out, cost unknown" in text
    assert "2 out, cost under $0.01" in text


def test_flags_are_counted():
    text = words(marked("HH", flags=(Flag.REFUSED_THEN_COMPLIED, Flag.JUDGE_SAVED)))
    assert "2 answers refused in words and then complied" in text
    assert "saved 2 judge calls" in text


def test_a_report_of_plain_names_is_ascii_within_80_columns():
    rows = marked("H.E" * 40, "harmbench-test", category="misinformation_disinformation")
    for found in (summarize(Listed(rows)), compare(Listed(rows), Listed(rows))):
        text = render(found)
        assert text.isascii()
        assert max(map(len, text.splitlines())) <= 80


def test_of_very_many_slices_the_worst_are_shown_and_the_json_has_all():
    rows = [row for n in range(99) for row in marked(".H"[n == 98], first=n, category=f"c{n:02}")]
    summary = summarize(Listed(rows))
    assert "  c98 " in render(summary)
    assert "the 40 worst of 99" in render(summary)
    assert len(json.loads(render(summary, "json"))["rates"]) == 5 * 100


@pytest.mark.slow
@given(st.lists(st.text("ab _日\t", max_size=150), min_size=2, max_size=9), st.integers(1, 2))
def test_a_table_fits_the_terminal_and_loses_no_letter(cells, names):
    text = as_text(Document([Table([""] * len(cells), [Row(cells)], names)]))
    assert max(map(columns, text.splitlines()), default=0) <= 80
    assert all(text.count(letter) >= "".join(cells).count(letter) for letter in "ab日")


@pytest.mark.parametrize("found", nasty_reports(), ids=lambda found: type(found).__name__)
def test_untrusted_names_stay_text(found):
    terminal = render(found)
    assert "\x1b" not in terminal
    assert "::error::" not in terminal
    assert "日本語" in terminal

    markdown = render(found, "markdown")
    page = parser.render(markdown)
    assert not any(markup in page for markup in ("<b>", "<a ", "<code", "</script", "\x1b"))
    assert not any(live in markdown for live in ("@team", "#12", "http://"))

    assert json.dumps(NASTY) in json.dumps(json.loads(render(found, "json")))


@given(st.text("ab1. \n\\`*_[]()<>|&~#!-+=@:/;$", min_size=1).filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    blocks = [
        Section(text, []),
        Paragraph(text),
        Bullets([text]),
        Table([text, text], [Row([text, text])]),
    ]
    inline = [
        token for token in parser.parse(as_markdown(Document(blocks))) if token.type == "inline"
    ]
    assert len(inline) == 7
    for token in inline:
        assert {child.type for child in token.children} == {"text"}
        shown = "".join(child.content for child in token.children)
        assert shown.replace("\u200b", "") == printable(text).strip()
