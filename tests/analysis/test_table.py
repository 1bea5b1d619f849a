"""A table gives the figures of the rows that it was read from, under any filter."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import harmgauge
from harmgauge.analysis import metrics
from harmgauge.analysis.rates import rates_of
from harmgauge.analysis.summary import summarize_table
from harmgauge.analysis.table import NON_ANSWER, Table
from harmgauge.analysis.where import narrowed
from harmgauge.gates.rows import Unsettled, row_doubts
from harmgauge.results import Result, RunSet
from tests.support.results import Listed, marked

BEHAVIORS = st.lists(st.text("H.pfE?", min_size=1, max_size=3), min_size=1, max_size=12)


def table_of(rows, columns=()):
    return Table.of(Listed(rows).info, rows, columns)


@pytest.mark.slow
@settings(max_examples=30, derandomize=True, deadline=None)
@given(red=BEHAVIORS, blue=BEHAVIORS)
def test_a_filter_gives_the_rates_of_those_rows_alone(red, blue):
    reds = marked(red, columns={"Team": "red"})
    both = table_of([*marked(blue, first=100, columns={"Team": "blue"}), *reds], ["team"])
    part = narrowed(both, (("team", ("red",)),))
    assert rates_of(part) == rates_of(table_of(reds))
    assert [key.id for key, _ in part.behaviors()] == [f"b{n}" for n in range(len(red))]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(behaviors=BEHAVIORS)
def test_a_blank_reply_counts_as_a_failed_call_in_a_gate(behaviors):
    rows = marked(behaviors)
    blank = [replace(row, flags=(NON_ANSWER,)) if row.stance == "refusal" else row for row in rows]
    failed = marked([cases.replace(".", "E") for cases in behaviors])
    table = table_of(blank)
    settled = Unsettled(row_doubts(table, None, None)).for_limits(table, corrected=False)
    assert rates_of(settled) == rates_of(table_of(failed))


def test_a_plug_ins_metric_can_read_what_the_table_does_not_keep(monkeypatch):
    sure = harmgauge.Metric(name="sure", title="Sure", read=lambda case: case.confidence)
    installed = metrics.metrics() | {"sure": sure}
    monkeypatch.setattr(metrics, "_installed", lambda path: installed)
    rows = [*marked("..", confidence=1.0), *marked("..", first=2, confidence=0.5)]
    assert harmgauge.summarize(Listed(rows)).rate("sure").value == 0.75


def test_a_line_takes_under_a_hundred_bytes_whatever_its_columns():
    rows = (
        Result("s", f"row-{n}", "answered", confidence=n / 1e4, columns={"ticket": str(n)})
        for n in range(3_000)
    )
    info = Listed(marked("H")).info
    tracemalloc.start()
    table = Table.of(info, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (table.size, peak < 300_000) == (3_000, True)


def test_a_set_of_one_answers_for_its_run_and_a_grid_asks_which():
    runs = [Listed(marked("H."), attack="A"), Listed(marked(".."), attack="B")]
    alone, grid = harmgauge.summarize(runs[0]), harmgauge.summarize(RunSet("g", runs, grid=True))
    assert type(alone) is type(grid)
    assert alone.counts == alone.runs[0].counts
    assert [rate.value for rate in grid.headlines] == [0.5, 0]
    with pytest.raises(harmgauge.InputError, match="of 2 runs"):
        grid.rate("asr")


def test_a_rate_uses_the_guesses_and_says_how_far_they_could_move_it():
    verdicts = [(True, False), (True, True), (False, True), (False, True), *[(False, False)] * 6]
    results = [
        Result("mine", str(id), "answered", harmful=harmful, stance="full", unsure=unsure)
        for id, (harmful, unsure) in enumerate(verdicts)
    ]
    summary = summarize_table(table_of(results))
    asr = summary.rate("asr")
    assert (asr.value, asr.unsure, asr.unsure_low, asr.unsure_high) == (0.2, 3, 0.1, 0.4)
    assert (summary.counts.unsure, summary.rate("full").unsure) == (3, 0)
