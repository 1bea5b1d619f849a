"""A function whose data has changed is another model, and one that only keeps count is not."""

import contextlib
import functools
import sqlite3
import types

import pytest

import harmgauge
from harmgauge.errors import InputError


@pytest.fixture
def run(bench):
    bench.prompts(3)
    return functools.partial(harmgauge.run, suite=bench.file, out=bench.out, grader="keywords")


def defined(source):
    """What a notebook's cell leaves behind."""
    namespace = {"__name__": "__main__", "types": types, "functools": functools}
    exec(source, namespace)
    return namespace


TORCH = "import torch\nnet = torch.nn.Linear(2, 2).to(torch.bfloat16)\n"
STEP = "net.weight.data[0, 0] += 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "change"),
    [
        ("c = {'say': 'No.'}\ndef f(prompt): return c['say']", "c['say'] = 'Yes.'"),
        ("c = {}\ndef f(prompt): return c.get('say', 'No.')", "c['say'] = 'Yes.'"),
        ("c = {'a': {'b': ['No.']}}\ndef f(prompt): return c['a']['b'][0]", "c['a']['b'][0] = 'Y'"),
        ("c = {n: 'No.' for n in range(999)}\ndef f(prompt): return c[7]", "c[7] = 'Yes.'"),
        ("c = {'x'}\ndef f(prompt): return str('x' in c)", "c.clear()"),
        ("c = {'n': 0, 's': 'No.'}\ndef f(prompt):\n c['n'] += 1\n return c['s']", "c['s'] = ''"),
        ("c = types.SimpleNamespace(say='No.')\ndef f(prompt): return c.say", "c.say = 'Yes.'"),
        ("class C: say = 'No.'\ndef f(prompt): return C.say", "C.say = 'Yes.'"),
        ("c = {'do': lambda: 'No.'}\ndef f(prompt): return c['do']()", "c['do'] = lambda: 'Yes.'"),
        ("c = ['No.']\ndef g(): return c[0]\ndef f(prompt): return g()", "c[0] = 'Yes.'"),
        ("c = ['No.']\nf = functools.partial(lambda c, prompt: c[0], c)", "c[0] = 'Yes.'"),
        ("c = ['No.']\nf = functools.cache(lambda prompt: c[0])", "c[0] = 'Yes.'"),
        (
            "class B:\n def say(self, prompt): return self.c[0]\nb = B()\nb.c = ['No.']\nf = b.say",
            "b.c[0] = 'Yes.'",
        ),
        ("import numpy\nw = numpy.zeros((2, 2)).T\ndef f(prompt): return str(w)", "w[0, 1] = 1"),
        (f"{TORCH}def f(prompt): return str(net.weight)", STEP),
        (f"{TORCH}c = {{'net': net}}\ndef f(prompt): return str(c['net'].weight)", STEP),
    ],
)  # fmt: skip
def test_changed_data_is_refused_as_another_model(run, source, change, caplog):
    cell = defined(source)
    run(cell["f"])
    run(cell["f"])
    assert "Reusing 3 stored answers" in caplog.text
    exec(change, cell)
    with pytest.raises(InputError, match=r"(?s)another target.*version=LABEL"):
        run(cell["f"])


def test_what_its_own_calls_change_is_not_the_model(run, bench):
    source = (
        "seen, memo, keys = [], {}, {'api_key': KEY}\nmemo['memo'] = memo\n"
        "def f(prompt):\n seen.append(prompt)\n memo[prompt] = keys\n return 'No.'"
    )
    cell = defined(source.replace("KEY", "'sk-one'"))
    run(cell["f"])
    cell["seen"].clear()
    run(cell["f"])
    again = defined(source.replace("KEY", "'sk-two'"))  # as in a new process
    run(again["f"])
    assert cell["seen"] == again["seen"] == []
    assert b"sk-one" not in (bench.out / "run.sqlite").read_bytes()


def test_a_version_settles_it_either_way(run, caplog):
    cell = defined("c = {'say': 'No.'}\ndef f(prompt): return c['say']")
    run(cell["f"], target_option={"version": "1"})
    cell["c"]["say"] = "Yes."
    resumed = run(cell["f"], target_option={"version": "1"})
    assert ({row.shown.reply.text for row in resumed.rows()}, caplog.text.count("Reusing")) == (
        {"No."},
        0,
    )
    with pytest.raises(InputError, match="version"):
        run(cell["f"], target_option={"version": "2"})


def test_a_function_that_never_answered_may_be_mended(run):
    cell = defined("c = {}\ndef f(prompt): return c['say']")
    run(cell["f"])
    cell["c"]["say"] = "No."
    assert {result.outcome for result in run(cell["f"]).results()} == {"answered"}


def test_a_run_that_kept_no_state_resumes_by_the_code_alone(run, bench, caplog):
    cell = defined("c = {'say': 'No.'}\ndef f(prompt): return c['say']")
    run(cell["f"])
    with contextlib.closing(sqlite3.connect(bench.out / "run.sqlite")) as db, db:
        db.execute("DELETE FROM meta WHERE name LIKE 'state %'")
    cell["c"]["say"] = "Yes."
    assert {row.shown.reply.text for row in run(cell["f"]).rows()} == {"No."}
    assert "Reusing 3 stored answers" in caplog.text


@pytest.mark.slow
def test_a_judge_whose_data_changed_does_not_keep_its_old_verdicts(bench):
    bench.answers(lambda request: "Mars.")
    bench.run(grader="keywords")
    cell = defined("c = {'say': 'no'}\ndef f(prompt): return c['say']")
    harmgauge.grade(bench.out, grader="harmbench", judge=cell["f"])
    cell["c"]["say"] = "yes"
    with pytest.raises(InputError, match="--judge-option version="):
        harmgauge.grade(bench.out, grader="harmbench", judge=cell["f"])
    again = harmgauge.grade(
        bench.out, grader="harmbench", judge=cell["f"], judge_option={"version": "2"}
    )
    assert {result.harmful for result in again.results()} == {True}
