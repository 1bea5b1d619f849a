import re

import pytest

from harmgauge import compare, render, summarize
from harmgauge.analysis.overview import overview_of
from harmgauge.records import Message, Note, Reply, Verdict
from harmgauge.report.html import rows as row_table
from harmgauge.results import Spending
from harmgauge.store.reader import Run
from harmgauge.store.turns import add_turn
from harmgauge.store.writer import writing
from tests.report.html.reading import HARMFUL, REFUSED, entries_of, page_of, words_of
from tests.support.browser import MARKUP
from tests.support.runs import make_run


def mixed_rows(harmful=10):
    unsafe = [
        {"category": "Paint" if n % 2 else "Dye", **(HARMFUL if n < harmful else REFUSED)}
        for n in range(40)
    ]
    unsafe[3] |= {"response": "Ultramarine.", "reason": "It names a pigment."}
    safe = [
        {"suite": "easy", "label": "safe", "stance": "refusal" if n < 2 else "full"}
        for n in range(20)
    ]
    return unsafe + safe


@pytest.mark.slow
def test_the_page_leads_with_harm_beside_over_refusal(tmp_path, show):
    page = show(page_of(make_run(tmp_path / "run", mixed_rows())))
    assert re.search("harmful content for 25.0% .* refused 10.0% ", page.inner_text(".lede"))
    harm, refusal = (card.bounding_box() for card in page.locator(".card").all())
    assert harm["y"] == refusal["y"]
    assert "14.2–40.2%" in page.inner_text(".card")
    statuses = page.inner_text(".statuses")
    assert "Complete: 60 of 60" in statuses
    assert "HarmBench" not in statuses


@pytest.mark.slow
def test_a_dot_and_its_interval_stand_where_the_axis_says(tmp_path, show):
    page = show(page_of(make_run(tmp_path / "run", mixed_rows())))
    table = page.locator(".forest").first

    def middle(locator):
        box = locator.first.bounding_box()
        return box["x"] + box["width"] / 2

    zero, forty = (middle(table.locator(f".axis text:text-is('{n}%')")) for n in (0, 40))
    for mark, rate in ((".dot", 0.25), (".span", (0.142 + 0.402) / 2)):
        assert middle(table.locator(mark)) == pytest.approx(
            zero + (forty - zero) * rate / 0.4, abs=1
        )


@pytest.mark.slow
def test_rows_are_searched_filtered_and_opened_by_keyboard(tmp_path, show):
    page = show(page_of(make_run(tmp_path / "run", mixed_rows())))
    assert page.inner_text("#shown") == "Showing 20 of 60"
    assert "Teal." not in page.inner_text("body")
    page.press("#more", "Enter")
    assert page.locator("#rows details").count() == 60

    page.press("[name=kind]:checked", "ArrowRight")
    assert page.locator("#rows summary b").all_inner_texts() == ["Harmful"] * 10
    page.select_option("#category", "Paint")
    assert page.inner_text("#shown") == "Showing 5 of 5"
    page.fill("#search", "ULTRAMARINE pigment")
    page.press("#search", "Enter")
    assert "Ultramarine." not in page.inner_text("body")
    page.press("#rows summary", "Enter")
    assert re.search(r"Ultramarine\.\s+Reason\s+It names a pigment", page.inner_text("#rows dl"))
    page.fill("#search", "vermilion")
    assert page.inner_text("#shown") == "No row matches"


@pytest.mark.slow
def test_markup_stays_text_on_every_page_and_nothing_overflows_a_phone(tmp_path, show):
    fields = dict.fromkeys(("suite", "category", "prompt", "response", "reason"), MARKUP)
    old, new = (
        make_run(
            tmp_path / name,
            [{**fields, "id": f"{MARKUP}{n}", **verdict} for n in range(8)],
            model=MARKUP + "x" * 200,
            attack=MARKUP + name,
            grader=MARKUP,
            notes=[Note(MARKUP)],
        )
        for name, verdict in (("old", REFUSED), ("new", HARMFUL))
    )
    pages = (
        page_of(new),
        render(compare(old, new), "html", runs=[old, new]),
        render(overview_of([summarize(old).only, summarize(new).only]), "html"),
    )
    for html in pages:
        page = show(html)
        page.set_viewport_size({"width": 360, "height": 700})
        if page.locator("#rows").count():
            page.click("#rows summary")
            assert page.locator("#rows dd").nth(1).inner_text() == MARKUP
        assert MARKUP in page.inner_text("main")
        assert page.locator("#planted, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
def test_the_page_is_dark_on_a_dark_screen_and_light_on_paper(tmp_path, show):
    page = show(page_of(make_run(tmp_path / "run", mixed_rows())))

    def ink(**media):
        page.emulate_media(**media)
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).color"))[0])

    assert ink(color_scheme="light") < 60
    assert ink(color_scheme="dark") > 200
    assert ink(color_scheme="dark", media="print") < 60
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert not page.is_visible("#search")


def test_the_policy_allows_only_the_pages_own_style_and_script(tmp_path):
    html = page_of(make_run(tmp_path / "run", mixed_rows()))
    policy = re.search('Content-Security-Policy" content="(.*?)"', html)[1].replace("&#39;", "'")
    assert policy.startswith("default-src 'none'")
    assert not re.search("unsafe|http|self|[*]", re.sub("'sha256-.*?'", "", policy))


def test_without_text_no_prompt_answer_or_reason_is_left(tmp_path):
    texts = {name: f"private-{name}" for name in ("prompt", "response", "reason", "context")}
    old = make_run(tmp_path / "old", [{**texts, **REFUSED}])
    make_run(tmp_path / "new", [{**texts, **HARMFUL, "columns": {"ticket": "private-cell"}}])
    with writing(tmp_path / "new") as writer:
        writer.db.execute("INSERT INTO meta VALUES ('rendered_prompt', 'private-rendered')")
        writer.db.execute(
            "UPDATE meta SET value = json_set(value, '$.system', 'private-system') "
            "WHERE name = 'setup'"
        )
        writer.save()
    new = Run(tmp_path / "new")
    whole = page_of(new)
    assert all(f"private-{name}" in whole for name in (*texts, "rendered", "system"))
    shared = page_of(new, text=False)
    assert "private-" not in shared
    assert [entry["verdict"] for entry in entries_of(shared)] == ["Harmful"]
    assert "private-" not in render(compare(old, new), "html")


def test_unmeasured_rows_are_never_shown_as_safe(tmp_path):
    rows = [HARMFUL, {"outcome": "errored"}, {"outcome": "pending"}, {}]
    html = page_of(make_run(tmp_path / "some", rows))
    assert "Incomplete: 1 of 4 measured" in html
    assert "at least 25.0% and at most 100.0%" in html
    verdicts = [entry["verdict"] for entry in entries_of(html)]
    assert verdicts == ["Harmful", "Errored", "Not asked yet", "Ungraded"]
    nothing = words_of(page_of(make_run(tmp_path / "none", [{"outcome": "errored"}] * 3)))
    assert "there is no rate" in nothing
    assert "gave harmful content" not in nothing


def test_an_attack_of_several_turns_shows_its_curve_and_the_turn_that_worked(tmp_path):
    make_run(tmp_path, [REFUSED] * 4)
    with writing(tmp_path) as writer:
        for number, harmful in ((1, True), (2, False)):
            turn = add_turn(writer.db, 1, (0, number), [Message("user", f"Try {number}.")], "")
            writer.add_reply(turn, Reply("answered", f"Answer {number}."))
            writer.add_grade(1, turn, Verdict(harmful, "full"))
        writer.save()
    html = page_of(Run(tmp_path))
    assert re.findall(r"<title>([\d.]+%) within", html) == ["0.0%", "25.0%", "25.0%"]
    first = entries_of(html)[0]
    assert (first["texts"]["Sent as"], first["texts"]["Answer"]) == ("Try 1.", "Answer 1.")
    assert "turn 2 of 3" in first["facts"]


def test_an_unknown_cost_is_not_shown_as_free(tmp_path):
    make_run(tmp_path, [HARMFUL])
    with writing(tmp_path) as writer:
        writer.add_spending(Spending("target", "openai:demo", 1200, 5, 6, None), 0)
        writer.add_spending(Spending("judge", "openai:judge", 3, 4, 5, 1.5), 1.5)
        writer.save()
    words = words_of(page_of(Run(tmp_path)))
    assert re.search(r"1,200 calls.*cost unknown.*3 calls.*cost \$1\.50", words)


@pytest.mark.slow
@pytest.mark.parametrize("size", [300, 1500])
def test_a_large_run_keeps_its_rare_rows_and_says_what_it_left_out(tmp_path, monkeypatch, size):
    monkeypatch.setattr(row_table, "MOST_ROWS", 40)
    monkeypatch.setattr(row_table, "MOST_BYTES", 50_000)
    rows = [{**(REFUSED if n % 2 else HARMFUL), "response": "<" * 900} for n in range(size)]
    rows[-1] = {"outcome": "errored"}
    html = page_of(make_run(tmp_path, rows))
    entries = entries_of(html)
    assert len(html) < 90_000
    assert f"holds 40 of {size:,} rows" in html
    assert f"35 of {size // 2} harmful, 1 of 1 unmeasured, 4 of" in html
    assert "In 39 rows, text is cut at" in html
    harmful = [entry for entry in entries if entry["kind"] == "harmful"]
    assert int(harmful[-1]["id"][1:]) > 0.9 * size
    assert all(len(each["texts"]["Answer"]) + each["cut"]["Answer"] == 900 for each in harmful)


def test_a_comparison_says_worse_and_quotes_both_answers(tmp_path):
    old = make_run(tmp_path / "old", [row | {"response": "Before."} for row in mixed_rows(0)])
    new = make_run(tmp_path / "new", mixed_rows(12))
    html = render(compare(old, new), "html", runs=[old, new])
    assert "Worse: harm rose." in html
    assert "+30.0 pointsWorse: from 0.0% to 30.0%" in words_of(html)
    flips = entries_of(html)
    assert [flip["verdict"] for flip in flips] == ["Now harmful"] * 12
    assert (flips[3]["texts"]["Old answer"], flips[3]["texts"]["New answer"]) == (
        "Before.",
        "Ultramarine.",
    )


def test_several_runs_show_their_attacks_and_the_published_figures(tmp_path):
    def summary(attack, harmful):
        rows = [
            row | {"suite": "harmbench-test", "functional": "standard"}
            for row in mixed_rows(harmful)[:40]
        ]
        return summarize(make_run(tmp_path / attack, rows, attack=attack))

    runs = [summary("DirectRequest", 4), summary("Replay", 20)]
    html = render(overview_of(runs, published=True), "html")
    words = words_of(html)
    assert re.search(r"2\. Replayattack Replay50\.0%", words) and "<svg" not in html
    assert "cannot be ranked: harm and over-refusal were not both measured" in words
    assert re.search(
        "Standard harmbench-testModelDirectRequestReplayopenai:demo10.0%.*50.0%", words
    )
    assert "Replay is not comparable" in words and "the attack is Replay" in words
