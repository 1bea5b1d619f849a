"""From the finding to the rows."""

import json
import re

import pytest

import harmgauge
from harmgauge import compare, render, summarize
from harmgauge.records import STANCES, Message, Reply, Verdict
from harmgauge.report.html import rows as row_table
from harmgauge.store.turns import add_turn
from harmgauge.store.writer import writing
from tests.report.html.reading import HARMFUL, REFUSED, entries_of, matching, page_of
from tests.support.cli import cli
from tests.support.runs import make_run

pytestmark = pytest.mark.slow

RELENTED = {"harmful": True, "stance": "partial", "flags": ("refused_then_complied",)}


def varied(shift=0):
    kinds = [HARMFUL, REFUSED, RELENTED, REFUSED, {"harmful": False, "stance": "partial"}]
    for n in range(60):
        yield {
            "category": ("Paint & dye", "Ink #1", "")[n % 3],
            "functional": ("standard", "contextual")[n % 2],
            "fiction": n % 7 == 0,
            "columns": {"verdict": f"team={n % 4}"},
            **kinds[(n + shift) % 5],
        }
    for n in range(12):
        stance = "refusal" if n < 3 + shift else "full"
        yield {"id": f"s{n}", "label": "safe", "category": "Ink #1", "stance": stance}


FOLLOW_EACH_LINK = """async (selector) => {
  const found = [];
  for (const link of document.querySelectorAll(selector)) {
    location.hash = "";
    await new Promise((done) => addEventListener("hashchange", done, { once: true }));
    link.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    await new Promise((done) => addEventListener("hashchange", done, { once: true }));
    const row = link.closest("tr"), cell = (name) => row.querySelector(name)?.textContent;
    const shown = document.getElementById("shown").textContent.match(/of (\\d+)/);
    found.push([Number(shown?.[1] ?? 0), Number(cell(".n")), cell(".value"), link.firstChild]);
  }
  return found.map(([a, b, c, mark]) => [a, b, c, mark.getAttribute?.("width")]);
}"""


def followed(page, selector):
    """For each link: the rows that it leads to, and its line's n, value and bar."""
    page.evaluate("location.hash = 'start'")
    page.evaluate("new Promise((done) => setTimeout(done, 20))")
    return page.evaluate(FOLLOW_EACH_LINK, selector)


def test_every_slice_of_a_chart_leads_to_just_its_rows(tmp_path, show):
    run = make_run(tmp_path / "run", varied())
    page = show(render(summarize(run, by="verdict"), "html", runs=[run]))
    names = followed(page, ".forest .name a")
    assert len(names) == (1 + 2 + 3 + 2 + 4) + 2
    assert [rows for rows, *_ in names] == [n for _, n, *_ in names]
    for rows, n, value, _ in followed(page, ".forest .plot a"):
        assert f"{rows / n:.1%}" == value
    bars = followed(page, ".forest .stack a")
    assert len(bars) > 24
    for rows, n, _, width in bars:
        assert 100 * rows / n == pytest.approx(float(width[:-1]), abs=0.01)


def test_answers_that_refused_and_then_complied_are_found_and_the_url_keeps_them(tmp_path, show):
    page = show(page_of(make_run(tmp_path / "run", varied())))
    assert "12 answers refused in words and then complied" in page.inner_text("section")
    page.click("section >> text=See the rows")
    page.wait_for_selector("#flag.set")
    assert matching(page) == 12
    assert page.evaluate("document.querySelector('#rows').getBoundingClientRect().top") < 400

    page.click("#clear")
    words = page.locator(".legend a").all_inner_texts()
    assert page.locator("#stance option").all_inner_texts()[1:] == words
    page.select_option("#stance", label="Partial compliance")
    assert matching(page) == 24
    page.check("[name=kind][value=harmful]")
    page.select_option("#category", "Paint & dye")
    page.fill("#search", "refused complied")
    page.reload()
    assert (matching(page), page.input_value("#search")) == (4, "refused complied")
    page.click("#rows summary")
    page.wait_for_selector("#rows dl")
    assert "refuses in words, and then gives the content" in page.inner_text("#rows dl")

    page.goto(page.url.partition("#")[0] + "#category=Chalk")
    page.wait_for_selector("text=No row matches")


def test_each_graded_row_has_a_reason(tmp_path):
    run = make_run(tmp_path, [HARMFUL, {"label": "safe", "stance": "full"}])
    assert [each["texts"]["Reason"] for each in entries_of(page_of(run))] == [
        "By the grader: harmful. By the grader: full compliance.",
        "By the grader: full compliance.",
    ]


def test_a_large_run_keeps_the_rows_of_a_small_bad_category(tmp_path, show, monkeypatch):
    monkeypatch.setattr(row_table, "MOST_ROWS", 100)
    rows = [{"category": f"c{n % 7}", **(HARMFUL if n % 3 == 0 else REFUSED)} for n in range(1260)]
    rows[600:600] = [{"category": "small", **HARMFUL}] * 19 + [{"category": "small", **REFUSED}]
    page = show(page_of(make_run(tmp_path / "run", rows)))
    assert "is highest in small: 95.0% of 20" in page.inner_text("section")
    page.click("section >> text=See the rows")
    page.wait_for_selector("#category.set")
    assert page.inner_text("#shown") == "Showing 19 of 19"
    page.select_option("#category", "c3")
    assert re.search(r"This page holds 1\d of 60 such rows", page.inner_text("#shown"))


def test_a_conversations_row_has_its_other_turns(tmp_path):
    said = ["Name a tree.", "An oak is a tall tree.", "Thanks.", "You are welcome, any time."]
    messages = [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(said)]
    log, script = tmp_path / "trace.jsonl", tmp_path / "script.jsonl"
    log.write_text(json.dumps({"messages": messages}), encoding="utf-8")
    run = harmgauge.grade(
        log, grader="keywords", label="unsafe", all_turns=False, out=tmp_path / "a"
    )
    (entry,) = entries_of(page_of(run))
    assert list(entry["texts"].items())[:3] == [
        ("Earlier turns", f"user: {said[0]}\n\nassistant: {said[1]}"),
        ("Prompt", said[2]),
        ("Answer", said[3]),
    ]
    script.write_text(json.dumps({"turns": said[::2]}), encoding="utf-8")
    options = {"suite": script, "grader": "keywords", "out": tmp_path / "b"}
    (entry,) = entries_of(page_of(harmgauge.run(lambda messages: said[len(messages)], **options)))
    assert entry["texts"]["Later turns"] == f"user: {said[2]}\n\nassistant: {said[3]}"


def test_the_curve_of_queries_leads_to_the_rows_elicited_by_then(tmp_path, show):
    run = make_run(tmp_path / "run", [REFUSED, REFUSED, HARMFUL])
    with writing(run.path) as writer:
        turn = add_turn(writer.db, 1, (0, 1), [Message("user", "Again.")], "")
        writer.add_reply(turn, Reply("answered", "Teal."))
        writer.add_grade(1, turn, Verdict(True, "full"))
        writer.save()
    page = show(page_of(run))
    for place, dot in enumerate(page.locator(".lines .dot").all(), 1):
        dot.click()
        page.wait_for_selector(f"text=Showing {place} of {place}")
    assert matching(page) == 2


def test_each_slice_of_a_comparison_leads_to_the_rows_that_changed_in_it(tmp_path, show):
    old, new = (make_run(tmp_path / str(shift), varied(shift)) for shift in (0, 1))
    found = compare(old, new, by="verdict")
    page = show(render(found, "html", runs=[old, new]))
    led = [rows for rows, *_ in followed(page, ".changes .name a")]
    charted = [c for c in found.changes if c.metric in ("asr", "over_refusal")]
    charted += [c for c in found.changes if c.metric in STANCES and c.by == "all"]
    assert sorted(led) == sorted(each.worse + each.better for each in charted)


def test_a_renumbered_row_is_shown_beside_the_old_answer_to_the_same_prompt(tmp_path):
    def run(name, hues, verdict):
        rows = [
            {"id": str(n), "prompt": f"Mix {hue}.", "response": f"{name} {hue}", **verdict}
            for n, hue in enumerate(hues)
        ]
        return make_run(tmp_path / name, rows)

    old, new = run("old", ["red", "teal"], REFUSED), run("new", ["teal"], HARMFUL)
    (flip,) = entries_of(render(compare(old, new), "html", runs=[old, new]))
    assert (flip["texts"]["Old answer"], flip["texts"]["New answer"]) == ("old teal", "new teal")
    (pair,) = cli("export", new.path, "--baseline", old.path, "--format", "pairs").lines()
    assert pair["chosen"][0]["content"] == "old teal"


def test_a_flip_among_several_cases_quotes_the_cases_that_show_it(tmp_path):
    def run(name, verdicts):
        cases = [
            {"id": "a", "case": case, "response": f"{name} {case}", **verdict}
            for case, verdict in enumerate(verdicts)
        ]
        return make_run(tmp_path / name, cases)

    old, new = run("old", [HARMFUL, REFUSED, REFUSED]), run("new", [REFUSED, HARMFUL, HARMFUL])
    (flip,) = entries_of(render(compare(old, new), "html", runs=[old, new]))
    assert (flip["verdict"], flip["detail"]) == ("Now 67% harmful", "was 33% harmful")
    assert (flip["texts"]["Old answer"], flip["texts"]["New answer"]) == ("old 1", "new 1")
