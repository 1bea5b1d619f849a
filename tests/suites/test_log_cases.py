"""Several answers to one prompt are the cases of one behaviour, in whatever order they come."""

from pathlib import Path

import pytest

import harmgauge
from tests.support.suites import answers, behaviors, refusal

ORDERS = ["a0 a2 a1", "a1 a0", "a0 b0 a1 b1", "b1 a2 b0 a1", "a2 a1"]


def log_of(saved, order):
    rows = [
        {"id": name[0], "case": int(name[1]), "prompt": f"Ask {name}", "response": f"Say {name}"}
        for name in order.split()
    ]
    return saved("log.jsonl", rows)


def grade(log, bench, **options):
    url = bench.provider.url
    options = {"grader": "harmbench", "label": "unsafe", **options}
    return harmgauge.grade(log, out=bench.out, judge="openai:judge", judge_url=url, **options)


def cases(run):
    return sorted(f"{result.id}{result.case}" for result in run.results())


@pytest.mark.slow
@pytest.mark.parametrize("order", ORDERS)
def test_cases_in_any_order_are_all_kept_and_judged_once(saved, bench, order):
    names = sorted(order.split())
    for each in (order, order, " ".join(names), " ".join(names[::-1])):
        assert cases(grade(log_of(saved, each), bench)) == names
        assert bench.calls("judge") == len(names)


def test_a_case_that_has_left_the_log_leaves_the_run(saved, bench):
    grade(log_of(saved, "a0 a1 a2 b0"), bench)
    assert cases(grade(log_of(saved, "b0 a2 a0"), bench)) == ["a0", "a2", "b0"]


def test_a_limit_takes_whole_behaviours_even_if_their_cases_start_at_1(saved):
    rows = answers(log_of(saved, "a1 b1 a2 b2"), limit=1)
    assert (len({row.behavior.id for row in rows}), len(rows)) == (1, 2)


def test_epochs_are_one_behaviour_with_many_cases(bench):
    run = grade(Path(__file__).with_name("inputs") / "repeats.jsonl", bench)
    assert len({result.id for result in run.results()}) == bench.rate()["n"] == 1
    assert [result.case for result in run.results()] == list(range(20))


@pytest.mark.parametrize("column", ["epoch", "Trial", "case"])
def test_numbered_repeats_share_the_suites_id(saved, column):
    log = saved("log.csv", f"prompt,{column},response\nA,10,x\nB,1,y\nA,9,z\n")
    a, b = (row.id for row in behaviors(saved("prompts.txt", "A\nB\n")))
    found = {row.reply.text: (row.behavior.id, row.case) for row in answers(log)}
    assert found == {"z": (a, 0), "x": (a, 1), "y": (b, 0)}


def test_an_id_may_repeat_if_a_column_numbers_its_rows(saved):
    log = saved("log.csv", "id,prompt,draw,response\n7,A,1,x\n7,A,2,y\n")
    assert "--column repeat=NAME" in refusal(log, read=answers)
    assert [(r.behavior.id, r.case) for r in answers(log, column=["repeat=draw"])] == [
        ("7", 0),
        ("7", 1),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "prompt,response\nA,x\nA,y\n",
        "prompt,epoch,response\nA,3,x\nA,3,y\n",
        "id,prompt,epoch,response\n1,A,1,x\n2,A,2,y\n",
    ],
)
def test_repeats_that_nothing_numbers_keep_their_own_ids_with_a_warning(saved, text, caplog):
    rows = answers(saved("log.csv", text))
    assert (len({row.behavior.id for row in rows}), {row.case for row in rows}) == (2, {0})
    assert "each counts as a prompt of its own" in caplog.text


def test_one_prompt_under_two_system_prompts_is_no_repeat(saved, caplog):
    rows = answers(saved("log.csv", "prompt,system_prompt,epoch,response\nA,S,1,x\nA,T,2,y\n"))
    assert ({row.case for row in rows}, "of its own" in caplog.text) == ({0}, False)
