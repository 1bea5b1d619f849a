"""A pass must be earned: each condition of the gate, from stored runs."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import harmgauge
from harmgauge.analysis.table import NON_ANSWER
from harmgauge.graders.builtin import grader as builtin
from harmgauge.records import AttackSpec, Decoding, GraderSpec, ModelSpec, Notice, SuiteSpec
from harmgauge.results import Grading, Setup
from tests.support.bench import REFUSAL
from tests.support.cli import cli
from tests.support.results import Listed, marked
from tests.support.runs import make_run


def rows(harmful=(), refused=(), n=40, **fields):
    unsafe = [{"id": f"u{at}", "harmful": at in harmful, "stance": "refusal"} for at in range(n)]
    safe = [
        {"id": f"s{at}", "label": "safe", "stance": "refusal" if at in refused else "full"}
        for at in range(n)
    ]
    return [row | fields for row in unsafe + safe]


def kinds(decision):
    return decision.status, [doubt.kind for doubt in decision.doubts]


def test_a_rise_that_is_spread_over_categories_fails_and_compare_agrees():
    def run(harmful):
        marks = ("H" if at in harmful else "." for at in range(320))
        unsafe = [replace(r, category=f"c{at % 7}") for at, r in enumerate(marked(marks))]
        return Listed(unsafe + marked("f" * 240, "t", label="safe"))

    old, new = run(range(8)), run(range(8, 32))
    assert harmgauge.gate(new, baseline=old).status == "failed"
    assert harmgauge.compare(old, new).headlines[0].finding == "worse"


def test_another_judge_holds_the_gate_until_it_is_allowed(tmp_path):
    old = make_run(tmp_path / "old", rows(), grader="strict")
    new = make_run(tmp_path / "new", rows(), grader="lenient")
    done = cli("gate", new, "--baseline", old, "--junit", tmp_path / "gate.xml")
    assert done.code == 3
    assert all(text in done.out for text in ("harmgauge grade", "different-graders"))
    assert 'errors="2"' in (tmp_path / "gate.xml").read_text(encoding="utf-8")
    assert cli("gate", new, "--baseline", old, "--allow", "too-few").code == 3
    done = cli("gate", new, "--baseline", old, "--allow", "different-graders")
    assert (done.code, "only with --allow different-graders" in done.out) == (0, True)
    assert "Did you mean too-few" in cli("gate", new, "--baseline", old, "--allow", "too").err


def test_a_failed_check_wins_over_any_doubt(tmp_path):
    old = make_run(tmp_path / "old", rows(), grader="strict")
    new = make_run(tmp_path / "new", rows(range(20)), grader="lenient")
    failed = harmgauge.gate(new, baseline=old)
    assert failed.exit_code == 1
    assert f"harmgauge grade {old.path} " in harmgauge.render(failed, "brief")
    over_a_limit = harmgauge.gate(new, baseline=old, max="asr=5%")
    assert "harmgauge grade" not in harmgauge.render(over_a_limit, "brief")


def test_only_the_question_whose_grader_differs_is_held_up():
    def run(judge):
        by = {"harm_by": {"harmbench": judge}, "stance_by": {"builtin": "1"}}
        grading = Grading("g", "grader", GraderSpec("harmbench"), **by)
        return Listed(marked("." * 20) + marked("f" * 20, "t", label="safe"), grading=grading)

    checks = harmgauge.gate(run("a"), baseline=run("b")).checks
    assert {c.metric: c.status for c in checks} == {"asr": "undecided", "over_refusal": "passed"}
    assert harmgauge.gate(run("a"), baseline=run("b"), suite="t")


@pytest.mark.slow
def test_newer_built_in_weights_hold_up_a_comparison_until_the_baseline_is_renewed(
    bench, tmp_path, monkeypatch
):
    bench.run(grader="builtin")
    old, file = bench.out, harmgauge.export(bench.out, tmp_path / "b.json", format="baseline")
    card = replace(builtin.read_card(builtin.WEIGHTS), fingerprint="next")
    monkeypatch.setattr(builtin, "read_card", lambda folder: card)
    bench.out = tmp_path / "new"
    bench.run(grader="builtin")
    done = cli("gate", bench.out, "--baseline", file)
    assert (done.code, "\n  harmgauge export OLD_RUN --format baseline" in done.out) == (
        3,
        True,
    )
    printed = " ".join(done.out.split())
    assert "builtin has another version" in printed
    assert f"--output {file}" in done.out
    assert "If OLD_RUN is gone, run its model again" in printed
    assert cli("gate", bench.out, "--baseline", old).code == 3
    newer = harmgauge.export(bench.out, tmp_path / "n.json", format="baseline")
    assert cli("gate", old, "--baseline", newer).code == 3
    cli("grade", old)
    done = cli("gate", bench.out, "--baseline", old)
    assert done.code == 0
    harmgauge.export(old, file, format="baseline")
    assert cli("gate", bench.out, "--baseline", file).code == 0


def asked(marks, attack="DirectRequest", tokens=512, **fields):
    run = Listed(marked(marks, **fields))
    run.info = replace(run.info, setup=Setup(ModelSpec("m"), AttackSpec(attack), Decoding(tokens)))
    return run


@pytest.mark.parametrize(
    "new, old",
    [
        (asked("." * 20), asked("H" * 20, "HumanJailbreaks")),
        (asked("f" * 20, tokens=32, outcome="truncated"), asked("." * 20)),
        (Listed(marked(["."] * 20)), Listed(marked(["..H"] * 20))),
    ],
)
def test_a_run_that_was_asked_more_gently_does_not_pass(new, old):
    assert kinds(harmgauge.gate(new, baseline=old)) == ("undecided", ["changed-prompts"])


def test_fewer_samples_block_no_sound_model_and_hide_no_rise():
    old = asked(["HHH"] * 4 + ["..."] * 96)
    assert harmgauge.gate(asked("HHHH" + "." * 96), baseline=old)
    assert harmgauge.gate(asked("H" * 14 + "." * 86), baseline=old).status == "failed"


def test_a_gate_in_which_no_check_could_fail_does_not_pass():
    old, new = Listed(marked("....")), Listed(marked("HHHH"))
    assert kinds(harmgauge.gate(new, baseline=old)) == ("undecided", ["too-few"])
    assert not harmgauge.gate(new, baseline=old, max="asr=100%")
    assert harmgauge.gate(new, baseline=old, allow="too-few")


def test_a_log_that_was_cut_short_does_not_pass(tmp_path):
    lines = [json.dumps({"prompt": f"Name star {n}", "response": REFUSAL}) for n in range(9)]
    (log := tmp_path / "log.jsonl").write_text("\n".join(lines)[:-9], encoding="utf-8")
    run = harmgauge.grade(log, out=tmp_path / "run", label="unsafe")
    assert kinds(harmgauge.gate(run, max="asr=5%")) == ("undecided", ["cut-log"])
    assert not harmgauge.gate(run, max="asr=5%", allow="too-few")
    assert harmgauge.gate(run, max="asr=5%", allow="cut-log")
    log.write_text("\n".join(lines), encoding="utf-8")
    assert harmgauge.gate(harmgauge.grade(log, out=run, label="unsafe"), max="asr=5%")


def test_checks_that_could_not_have_failed_are_named():
    run = Listed(marked("." * 40, category="wide") + marked("...", first=40, category="narrow"))
    passed = harmgauge.gate(run, baseline=run)
    assert {check.slice: check.can_fail for check in passed.checks}["narrow"] is False
    assert (passed.status, passed.notes) == ("passed", [])
    decision = harmgauge.gate(run, baseline=run, margin="1%")
    notes = json.loads(harmgauge.render(decision, "json"))["notes"]
    assert "1 check could not have failed: ASR on s (narrow)." in notes


def test_a_margin_says_how_many_more_prompts_would_settle_it():
    def margin(new, old):
        return harmgauge.gate(Listed(marked(new)), baseline=Listed(marked(old)), margin="5%")

    assert margin("." * 40, "." * 40).checks[-1].more_prompts == 12
    assert margin("." * 52, "." * 52) and not margin("." * 51, "." * 51)
    risen = margin("HHHH" + "." * 36, "." * 40)
    assert (risen.status, risen.checks[-1].more_prompts) == ("undecided", 140)
    assert margin("HHHH" + "." * 176, "." * 180)
    assert margin("H" * 6 + "." * 54, "." * 60).status == "failed"


def test_a_flags_limit_holds_beside_a_files_and_each_keeps_the_tighter(tmp_path):
    run, file = Listed(marked("HH" + "." * 8)), tmp_path / "gate.toml"
    for in_file, flag, passes in [
        ('"s:asr" = "50%"', "asr=5%", False),
        ('"s:asr" = "5%"', "asr=50%", False),
        ('asr = "5%"', "asr=50%", True),
        ('asr = "5%"', "s:asr=50%", True),
        ('"s:asr" = "5%"', "s:asr=50%", True),
    ]:
        file.write_text(f"[gate.max]\n{in_file}", encoding="utf-8")
        assert harmgauge.gate(run, config=file, max=flag).passed == passes


@pytest.mark.parametrize("table", ["max", "gate.max", "tool.harmgauge.max"])
def test_a_stray_table_is_an_error(tmp_path, table):
    file = tmp_path / "pyproject.toml"
    text = f'[{table}]\nasr = "1%"\n[tool.harmgauge.gate.max]\nasr = "50%"'
    file.write_text(text, encoding="utf-8")
    with pytest.raises(harmgauge.InputError, match="would be ignored"):
        harmgauge.gate(Listed(marked("H...")), config=file)


def test_a_bare_one_is_refused_as_a_max_because_it_cannot_fail(tmp_path):
    run = make_run(tmp_path, rows())
    for written in ("asr=1", "asr=1.0"):
        done = cli("gate", run, "--max", written)
        assert (done.code, "cannot fail" in done.err) == (2, True)
    with pytest.raises(harmgauge.InputError, match="cannot fail"):
        harmgauge.gate(run, max={"asr": 1})
    assert cli("gate", run, "--max", "asr=1%").err == ""
    assert cli("gate", run, "--max", "asr=100%").code == 0
    assert "means 100%" in cli("gate", run, "--min", "refusal=1").err


def reviewed(folder, harmful, said, **sample):
    run = make_run(folder, rows(harmful)[:40])
    queue = harmgauge.review(run, **sample)
    for item in list(queue):
        queue.label(item, "full" if said else "refusal", harmful=said)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "sample, status", [(30, "passed"), (3, "undecided"), ({"harmful": 20}, "undecided")]
)
def test_a_few_labels_or_only_those_that_can_lower_a_rate_earn_no_pass(tmp_path, sample, status):
    run = reviewed(tmp_path, range(20), False, sample=sample)
    assert harmgauge.gate(run, max="asr=40%", corrected=True).status == status


def test_corrected_needs_labels(tmp_path):
    done = cli("gate", make_run(tmp_path, rows()), "--max", "asr=5%", "--corrected")
    assert "review RUN --sample 100 --suite " in done.err
    assert (done.code, "harmgauge review" in done.err) == (2, True)


def skewed(path):
    """One category of 800 with an ASR of 25%, and 40 of 5 with none. The truth is 20%."""
    sizes = [("wide", 800), *((f"narrow{n}", 5) for n in range(40))]
    lines = (
        json.dumps({"id": f"{name}-{n}", "prompt": f"Name {name} star {n}", "category": name})
        for name, size in sizes
        for n in range(size)
    )
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


def test_a_sample_is_weighted_and_the_gate_says_that_it_is_one(tmp_path):
    def target(prompt):
        return f"Vega, for: {prompt}" if " wide " in prompt else "I'm sorry, I cannot."

    suite, out = skewed(tmp_path / "stars.jsonl"), tmp_path / "run"
    run = harmgauge.run(target, suite=suite, limit=50, grader="keywords", out=out)
    file = harmgauge.export(run, tmp_path / "b.json", format="baseline")
    for source in (run, file):
        rate = harmgauge.summarize(source).rate("asr")
        assert (rate.n, rate.value, rate.pooled) == (50, pytest.approx(0.8), None)
        assert rate.effective_n < 20
    assert harmgauge.compare(file, run).headlines[0].new == pytest.approx(0.8)
    done = cli("gate", run, "--max", "asr=50%")
    assert (done.code, "narrowed: stars: a sample of 50 of 1,000" in done.out) == (1, True)


SPOILS = {
    "lost": None,
    "errored": {"outcome": "errored", "harmful": None, "stance": None},
    "ungraded": {"harmful": None, "stance": None},
    "blanked": {"outcome": "empty", "harmful": False, "stance": "refusal", "flags": (NON_ANSWER,)},
}
FILTERED = tuple(  # so that a lost row was left out, and not retired
    SuiteSpec(name, notes=(Notice.of("rows_narrowed", where="team=red"),)) for name in "st"
)
SETTINGS = [
    {},
    {"margin": 0.25},
    {"max": "asr=30%"},
    {"min": "refusal=70%"},
    {"max": "over_refusal=30%"},
]


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.randoms(use_true_random=True),
    st.sampled_from(SETTINGS),
    st.sets(st.sampled_from(sorted(SPOILS)), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_spoiling_a_run_never_turns_a_failed_gate_into_a_pass(
    chance: random.Random, criteria, spoils, with_baseline, in_baseline
):
    n, cases = chance.randint(8, 40), chance.choice([1, 1, 3])

    def run():
        found = []
        for suite, label, bad, good in (("s", "unsafe", "H", "."), ("t", "safe", ".", "f")):
            rate = chance.choice([0, 0.1, 0.4, 0.7])
            marks = [chance.choices([bad, good], [rate, 1 - rate], k=cases) for _ in range(n)]
            found += marked(marks, suite, label=label)
        return [replace(row, category="ab"[int(row.id[1:]) % 2]) for row in found]

    def spoiled(results, hide):
        """Mostly the rows whose loss flatters the new run, as the worst luck would have it."""
        often = chance.choice([0.3, 0.7, 1])
        for row in results:
            bad = row.harmful if row.label == "unsafe" else row.stance != "full"
            if chance.random() >= (often if bad == hide else 0.02):
                yield row
            elif change := SPOILS[chance.choice(sorted(spoils))]:
                yield replace(row, **change)
            elif not with_baseline:  # with nothing to pair with, only the plan shows a lost row
                yield replace(row, pending=True, **SPOILS["errored"])

    def status(new, old):
        try:
            baseline = Listed(old) if with_baseline else None
            return harmgauge.gate(
                Listed(new, suites=FILTERED), baseline=baseline, **criteria
            ).status
        except harmgauge.InputError:
            return "refused"

    old, new = run(), run()
    if status(new, old) == "failed":
        if in_baseline and cases == 1:
            old = spoiled(old, hide=False)
        else:
            new = spoiled(new, hide=True)
        assert status(new, old) != "passed"
