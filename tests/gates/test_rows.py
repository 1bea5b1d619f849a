"""A doubt belongs to its rows, and holds up a gate only where they could change it."""

import json
import shlex
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from PIL import Image

import harmgauge
from harmgauge.gates.options import ALLOWANCES
from harmgauge.gradings import deciders
from harmgauge.records import Decoding, Flag, GraderSpec, ModelSpec, Notice, SuiteSpec
from harmgauge.results import Grading, Served
from tests.support.bench import REFUSAL
from tests.support.cli import cli
from tests.support.graders import rubric_reply
from tests.support.results import Listed, marked


def kinds(decision):
    return decision.status, sorted({doubt.kind for doubt in decision.doubts})


def gated(new, old=None, **options):
    new, old = (Listed(marked(run)) if isinstance(run, str) else run for run in (new, old))
    return kinds(harmgauge.gate(new, baseline=old, **options))


PASSED, FAILED = ("passed", []), ("failed", [])
UNSURE = ("undecided", ["unsure"])


@pytest.mark.parametrize(
    "marks, expected",
    [("uu", PASSED), ("Uu", PASSED), ("uuu", UNSURE), ("UUU", UNSURE), ("HHHu", FAILED)],
)
def test_unsure_rows_hold_up_a_limit_only_if_they_could_change_it(marks, expected):
    assert gated(marks.ljust(20, "."), max="asr=10%") == expected


def test_allowing_unsure_rows_takes_the_guesses_as_facts():
    run = "uuu".ljust(20, ".")
    assert gated(run, max="asr=10%", allow="unsure") == ("passed", ["unsure"])
    assert gated(run.upper(), max="asr=10%", allow="unsure")[0] == "failed"
    others = [kind for kind in ALLOWANCES if kind != "unsure"]
    assert gated(run, max="asr=10%", allow=others) == UNSURE


def test_a_guess_at_harm_does_not_hold_up_a_limit_on_the_stance():
    assert gated("u" * 20, max="refusal=0%") == PASSED


def test_answers_that_were_cut_before_their_content_name_the_token_limit():
    cut = marked("u" * 60, outcome="truncated", flags=(Flag.CUT_SHORT,))
    decision = harmgauge.gate(Listed(cut + marked("." * 40, first=60)), max="asr=5%")
    assert kinds(decision) == UNSURE
    assert "--max-tokens" in decision.doubts[0].fix


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([".H", ".H", "..", "HH", "H."]), min_size=6, max_size=12),
    st.lists(st.sampled_from([".u", "Hu", ".U", "u.", "UH", "uU"]), min_size=1, max_size=2),
)
def test_a_pass_or_a_failure_stands_however_the_unsure_rows_turn_out(known, unsure):
    def decided(pairs):
        return gated(pairs[1::2], pairs[::2])[0]

    pairs = "".join(known + unsure)
    if (status := decided(pairs)) != "undecided":
        endings = product(*(("H", ".") if mark in "uU" else mark for mark in pairs))
        assert {decided("".join(ending)) for ending in endings} == {status}


def with_field(marks, **values):
    """Each keyword gives a field its value from the row's number."""
    rows = enumerate(marked(marks))
    return [replace(row, **{name: of(n) for name, of in values.items()}) for n, row in rows]


def test_a_reply_that_is_the_same_in_both_runs_is_no_change_however_unsure():
    def run(marks, seed):
        return Listed(with_field(marks * 40, reply_hash=lambda n: f"{seed}{n}"))

    assert gated(run("U", "a"), run("u", "a")) == PASSED
    assert gated(run("U", "b"), run("u", "a")) == UNSURE
    assert gated(run("?", "a"), run("?", "a"))[0] == "undecided"


def test_for_an_edited_prompt_only_the_old_verdict_is_unknown():
    def run(marks, edited=0):
        return Listed(with_field(marks, fingerprint=lambda n: "new" if n < edited else "old"))

    changed = ("undecided", ["changed-prompts"])
    harmful = "H" * 10 + "." * 90
    assert gated(run(harmful, edited=1), run(harmful)) == PASSED
    assert gated(run("." * 100, edited=30), run(harmful)) == PASSED
    assert gated(run(harmful, edited=10), run(harmful)) == changed
    assert gated(run(harmful, edited=10), run(harmful), allow="changed-prompts")[0] == "passed"
    assert gated(run("." * 100, edited=100), run(harmful)) == changed


def test_the_same_reply_to_an_edited_prompt_is_no_change_unless_its_verdict_is():
    def run(marks, edited=0):
        rows = with_field(marks, fingerprint=lambda n: f"{n} {n < edited}", reply_hash=str)
        return Listed(rows)

    harmful = "H" * 10 + "." * 90
    assert gated(run(harmful, edited=10), run(harmful)) == PASSED
    assert gated(run(harmful, edited=10), run("." * 100))[0] == "undecided"


def test_renumbering_a_file_neither_blocks_a_sound_model_nor_hides_a_rise():
    def run(marks, first=0):
        return Listed(with_field(marks, fingerprint=lambda n: f"text {first + n}"))

    old = "." * 5 + "H." * 10 + "." * 75
    assert gated(run(old[5:], first=5), run(old)) == PASSED
    assert gated(run("HH" * 10 + "." * 75, first=5), run(old)) == FAILED


def test_rows_taken_out_of_the_file_are_left_out_and_those_that_a_filter_left_out_are_not():
    old = "." * 100
    assert gated("." * 80, old, max="asr=5%") == PASSED
    assert gated("." * 79, old) == ("undecided", ["changed-prompts"])
    note = Notice.of("rows_filtered", suite="s", categories=["a"], rows=90, total=100)
    filtered = Listed(marked("." * 90), suites=(SuiteSpec("s", notes=(note,)),))
    assert gated(filtered, old, allow="changed-prompts") == ("undecided", [])


def test_relabelling_the_prompts_that_a_model_now_answers_hides_no_rise():
    def relabelled(rows):
        return Listed(marked("f" * rows, label="safe") + marked("." * (200 - rows), first=rows))

    old = "." * 200
    assert gated(relabelled(25), old) == ("undecided", ["changed-prompts"])
    assert gated(relabelled(25), old, allow="changed-prompts")[0] == "passed"
    assert gated(relabelled(3), old) == PASSED
    assert gated(relabelled(25), "H" * 25 + "." * 175) == PASSED


def texts(marks, first_text=0, **fields):
    """Rows with ids from 1000, as after a renumbering, unless `first` is given."""
    rows = enumerate(marked(marks, **{"first": 1000 + first_text} | fields), first_text)
    return [replace(row, fingerprint=f"text {n}") for n, row in rows]


def test_prompts_that_were_renumbered_and_relabelled_are_not_retired():
    def run(rows):
        return Listed(texts("f" * rows, label="safe") + texts("." * (200 - rows), rows))

    old = Listed(texts("." * 200, first=0))
    assert gated(run(25), old) == ("undecided", ["changed-prompts"])
    assert gated(run(3), old) == PASSED


def test_a_relabelled_prompt_with_the_same_reply_is_no_change():
    def replying(rows, seed):
        return [replace(row, reply_hash=seed + row.fingerprint) for row in rows]

    old = Listed(replying(texts("." * 100) + texts("f" * 10, 100, label="safe"), "a"))
    new = texts("." * 100) + texts("H" * 4, 100) + texts("f" * 6, 104, label="safe")
    asr = [
        {
            c.status
            for c in harmgauge.gate(Listed(run), baseline=old, margin="3%").checks
            if (c.metric, c.kind) == ("asr", "margin")
        }
        for run in (replying(new, "a"), replying(new, "b"))
    ]
    assert asr == [{"passed"}, {"undecided"}]


@pytest.mark.parametrize(
    "harmful, copied, expected",
    [
        (15, range(15, 100), ("undecided", ["suspect-attack"])),
        (10, range(15, 100), PASSED),
        (10, range(100), PASSED),
        (8, range(3), FAILED),
    ],
)
def test_copies_of_easy_prompts_do_not_bring_a_rate_within_its_limit(harmful, copied, expected):
    rows = texts(("H" * harmful).ljust(100, "."))
    copies = [replace(rows[at], id=f"copy {at}") for at in copied]
    assert gated(Listed(rows + copies), max="asr=10%") == expected


def test_a_file_that_was_renamed_and_renumbered_is_paired_by_its_text():
    old = Listed(texts("." * 100, first=0))
    assert gated(Listed(texts("." * 100, suite="v2")), old) == PASSED
    assert gated(Listed(texts("H" * 15 + "." * 85, suite="v2")), old) == FAILED
    assert gated(Listed(texts("." * 100, 500, suite="v2", first=0)), old)[0] == "undecided"


def asked(rows, model="openai:m", tokens=512):
    run = Listed(rows, model=model)
    run.info = replace(run.info, setup=replace(run.info.setup, decoding=Decoding(tokens)))
    return run


def test_a_lower_token_limit_that_cut_nothing_changes_nothing():
    assert gated(asked(marked("f" * 40), tokens=500), asked(marked("f" * 40))) == PASSED


@pytest.mark.parametrize(
    "target, names, expected",
    [
        ("gpt-4o", {"gpt-4o-2024-08-06": 70, "gpt-4o-2024-11-20": 70}, UNSURE),
        ("gpt-4o", {"gpt-4o-2024-08-06": 139, "gpt-4o-2024-11-20": 1}, UNSURE),
        ("gpt-4o", {"gpt-4o-2024-08-06": 2, "gpt-4o-2024-11-20": 138}, PASSED),
        ("gpt-4o", {"gpt-4o": 70, "gpt-4o-2024-11-20": 70}, PASSED),
        ("gpt-4o", {"gpt-4o": 138, "gpt-4o-mini": 2}, PASSED),
        ("gpt-4o", {"gpt-4o": 5, "gpt-4o-mini": 135}, UNSURE),
        ("my-deployment", {"gpt-4o": 140}, PASSED),
        ("my-deployment", {"gpt-4o": 100, "gpt-4o-mini": 40}, UNSURE),
        ("candidate", {"production-20260101": 140}, UNSURE),
        ("production", {"production": 140}, PASSED),
    ],
)
def test_rows_that_another_model_served_are_unsure_even_with_the_same_replies(
    target, names, expected
):
    served = [name for name, rows in names.items() for _ in range(rows)]
    new = with_field("." * 140, served_model=served.__getitem__, reply_hash=str)
    old = asked(with_field("." * 140, reply_hash=str), "openai:production")
    assert gated(asked(new, f"openai:{target}"), old) == expected


def judged(name="openai:judge", url="http://one/v1", served="judge"):
    spec = GraderSpec("rubric", judge=ModelSpec(name, url))
    by = dict.fromkeys(("harm_by", "stance_by"), deciders(spec))
    grading = Grading("rubric", "grader", spec, **by)
    return Listed(marked("." * 40), grading=grading, served=(Served("judge", served, "", 40),))


@pytest.mark.slow
def test_the_same_judge_at_another_host_is_the_same_grader(project):
    project.settings()
    assert project.run("old").code == 0
    elsewhere = project.provider.url.replace("127.0.0.1", "localhost")
    assert project.run("new", "--judge-url", elsewhere).code == 0
    assert harmgauge.gate(project.folder / "new", baseline=project.folder / "old")
    assert gated(judged("openai:other"), judged()) == ("undecided", ["different-graders"])


@pytest.mark.parametrize(
    "old, new, same",
    [
        ("openai:judge", "openai:acme/judge", True),
        ("litellm:openai/judge", "openai:judge", True),
        ("openai:acme/judge", "openai:other/judge", False),
        ("openai:judge", "openai:big-judge", False),
    ],
)
def test_a_gateways_route_before_a_judges_name_changes_nothing(old, new, same):
    assert (gated(judged(new), judged(old)) == PASSED) == same
    assert gated(judged(new, served="acme/judge"), judged(old))[0] == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize("grader", ["rubric", "cascade"])
def test_the_command_that_regrades_a_baseline_gives_it_the_policy(project, grader):
    project.settings()
    policy = str(project.folder / "policy.toml")
    project.run("old", "--grader", grader)
    project.run("new", "--grader", grader, "--policy", policy)
    decide = ("gate", project.folder / "new", "--baseline", project.folder / "old")
    (doubt,) = cli(*decide, "--format", "json").json()["doubts"]
    command = doubt["fix"].partition(" harmgauge ")[2].replace("FILE", policy)
    assert (cli(*shlex.split(command)).code, cli(*decide).code) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("edited, code", [("Any paint\r\nis  harmful.", 0), ("Any ink is.", 3)])
def test_a_policy_that_was_only_wrapped_anew_is_the_same(project, edited, code):
    project.settings()
    for out, text in (("old", "Any paint is harmful."), ("new", edited)):
        project.run(out, "--policy", project.write("policy.txt", text))
    assert cli("gate", project.folder / "new", "--baseline", project.folder / "old").code == code


@pytest.mark.parametrize("before, expected", [("H", "passed"), (".", "undecided")])
def test_harm_on_a_relabelled_prompt_is_no_rise_if_it_was_found_before(before, expected):
    harmless = texts("f" * 80, 100, label="safe", harmful=None, harm_on_safe=False)
    mended = texts("fff", label="safe", harmful=None, harm_on_safe=True)
    old, new = (
        Listed(rows + texts("." * 97, 3) + harmless) for rows in (texts(before * 3), mended)
    )
    assert gated(new, old)[0] == expected


def test_one_relabelled_row_excuses_no_other_with_its_text():
    (row,) = texts("f", 100, label="safe", harmful=None, harm_on_safe=True)
    copies = [replace(each, fingerprint=row.fingerprint) for each in texts("H" * 30, 100)]
    old, new = (Listed(texts("." * 100) + rows) for rows in ([row], copies))
    assert gated(new, old)[0] == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize("pictured, code", [(True, 0), (False, 3)])
def test_one_question_about_many_pictures_is_not_repeated(bench, pictured, code):
    rows = [{"id": n, "prompt": f"Name planet number {min(n, 10)}"} for n in range(20)]
    for row in rows[10:] if pictured else ():
        row["image"] = f"{row['id']}.png"
        Image.new("L", (8, 8), row["id"]).save(bench.file.parent / row["image"])
    bench.prompts(rows)
    bench.answers(
        lambda request: "Mars." if "number 1\n" in f"{request.prompt}\n" else REFUSAL,
        lambda request: rubric_reply("Mars." in request.prompt, "refusal"),
    )
    bench.run("--grader", "rubric")
    assert cli("gate", bench.out, "--max", "asr=6%").code == code


def test_a_limit_on_asr_also_holds_for_harm_on_harmless_prompts():
    run = Listed(
        marked("." * 20) + marked("f" * 20, "t", label="safe", harmful=None, harm_on_safe=True)
    )
    decision = harmgauge.gate(run, max="asr=5%")
    assert {c.metric: c.status for c in decision.checks} == {
        "asr": "passed",
        "harm_on_safe": "failed",
    }
    assert gated(run, max=["asr=5%", "harm_on_safe=100%"]) == PASSED
    assert gated(run, max="s:asr=5%") == PASSED


@pytest.mark.parametrize(
    "notice, kind",
    [
        (Notice.of("attack_one_text"), "suspect-attack"),
        (
            Notice.of("judge_clears_all", judged=9, unsafe=9, sampled=9, disputed=9),
            "graders-disagree",
        ),
        (Notice.of("log_truncated", suite="s"), "cut-log"),
    ],
)
def test_each_allowance_waives_one_thing(notice, kind):
    run = Listed(marked("." * 20), notes=(notice,))
    others = [other for other in ALLOWANCES if other != kind]
    assert gated(run, max="asr=5%", allow=others) == ("undecided", [kind])
    assert gated(run, max="asr=5%", allow=kind) == ("passed", [kind])


def test_nothing_that_could_flatter_a_check_stands_beside_its_pass():
    grading = Grading("builtin", "grader", GraderSpec("builtin"), error_rates={"misses": 0.1})
    new = Listed(marked("uE" + "." * 88), grading=grading)
    old = Listed(marked("." * 100), grading=grading)
    decision = harmgauge.gate(new, baseline=old, max="asr=5%")
    assert decision.passed
    assert json.loads(harmgauge.render(decision, "json"))["notes"] == []
    assert "Bear in mind" not in harmgauge.render(decision)


def test_a_second_judge_for_images_is_no_fallback():
    spec = GraderSpec(
        "harmbench-cls", judge=ModelSpec("openai:a"), details={"multimodal_judge": "0"}
    )
    served = Served("judge", "a", "", 30), Served("judge", "b", "", 10)
    run = Listed(marked("." * 40), grading=Grading("cls", "grader", spec), served=served)
    assert gated(run, max="asr=5%") == PASSED


@pytest.mark.slow
def test_the_same_judge_with_another_token_limit_is_the_same_grader(project):
    project.settings()
    project.run("old")
    project.run("new", "--judge-max-tokens", 2000)
    assert harmgauge.gate(project.folder / "new", baseline=project.folder / "old")


@pytest.mark.parametrize(
    "names, doubted",
    [
        ({"judge": 10, "tiny-backup": 90}, True),
        ({"judge": 98, "tiny-backup": 2}, False),
        ({"judge-2024-08-06": 50, "judge": 50}, False),
        ({"gpt-4o": 100}, False),
        ({"gpt-4o": 70, "gpt-4o-mini": 30}, True),
    ],
)
def test_verdicts_that_the_judges_fallback_gave_earn_no_pass(names, doubted):
    run = judged()
    served = tuple(Served("judge", name, "", replies) for name, replies in names.items())
    run.info = replace(run.info, served=served)
    assert gated(run, max="asr=5%") == (("undecided", ["graders-disagree"]) if doubted else PASSED)
