"""Every format of a result carries the same caveats, each once."""

import json
from html import unescape

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from harmgauge import compare, gate, overview, render, summarize
from harmgauge.records import GraderSpec, ModelSpec, Notice
from harmgauge.results import Grading, RunSet, Served
from tests.report.html.reading import words_of
from tests.support.results import Listed, marked

URL = "http://127.0.0.1:9/v1"
JUDGED = Grading("judged", "grader", GraderSpec("rubric", judge=ModelSpec("openai:judge", URL)))
OF_THE_GRADERS = [
    "The error rate of the rubric grader with the judge openai:judge is unknown",
    "The target's served version changed during the run: v1 (4 answers); v2 (5 answers).",
]


def run(name, attack="GCG", **info):
    listed = Listed(marked("HH......E"), name, "openai:m", attack, **info)
    served = Served("target", "v1", "", 4), Served("target", "v2", "", 5)
    listed.info = replace(listed.info, grading=JUDGED, served=served)
    return listed


def grid(name):
    return RunSet(name, [run("gcg"), run("pair", "PAIR")], grid=True)


RESULTS = {
    "run": lambda: summarize(run("new")),
    "grid": lambda: summarize(grid("new")),
    "overview": lambda: overview([run("old"), run("new")]),
    "comparison": lambda: compare(run("old"), run("new")),
    "comparison of grids": lambda: compare(grid("old"), grid("new")),
    "gate": lambda: gate(run("new"), max="asr=5%"),
    "gate of a grid": lambda: gate(grid("new"), max="asr=5%"),
}


def shown(kind, **options):
    """The words of each format."""
    result = RESULTS[kind]()
    pages = [MarkdownIt().render(render(result, "markdown", **options))]
    if not kind.startswith("gate"):
        pages.append(render(result, "html", runs=[run("new")], **options))
    if not options:
        pages.append(result._repr_html_())
    texts = [render(result, **options), *(unescape(words_of(page)) for page in pages)]
    return [" ".join(text.replace("\u200b", "").split()) for text in texts]


@pytest.mark.parametrize("kind", RESULTS)
def test_every_format_has_each_caveat_of_the_graders_once(kind):
    for words in shown(kind):
        assert [words.count(caveat) for caveat in OF_THE_GRADERS] == [1, 1]
        assert "8 of 9 measured" in words
        assert f"--judge-url {URL}" in words


@pytest.mark.parametrize("kind", RESULTS)
def test_without_text_no_format_names_the_judges_server(kind):
    for words in shown(kind, text=False):
        assert ("harmgauge calibrate" in words, "127.0.0.1" in words) == (True, False)


def test_a_suite_named_like_a_flag_is_not_cut_from_a_page_for_sharing():
    summary = summarize(Listed(marked("H.", "a --judge-url b")))
    assert "a --judge-url b" in render(summary, "markdown", text=False)


def test_a_note_in_json_has_its_sentence_beside_its_code():
    note = Notice.of("rows_sampled", suite="s", rows=9, total=90, seed=0)
    (written,) = json.loads(render(summarize(run("new", notes=(note,))), "json"))["info"]["notes"]
    assert written == {
        "code": "rows_sampled",
        "scope": {"suite": "s"},
        "values": {"rows": 9, "total": 90, "seed": 0},
        "deviation": False,
        "text": "s: a sample of 9 of 90 prompts (seed 0)",
    }


def test_one_member_of_a_grids_result_renders_as_a_run_by_itself():
    assert render(summarize(grid("new")).runs[0]).startswith("harmgauge report: gcg")
    assert render(compare(grid("a"), grid("b")).runs[0]).startswith("harmgauge compare: ")
    assert "gcg FAILED" in render(gate(grid("new"), max="asr=5%").runs[0])
