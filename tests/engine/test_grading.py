import msgspec
import pytest

from harmgauge.engine.grading import Graders, Needs
from harmgauge.errors import InputError, RunStoppedError
from harmgauge.graders.base import GraderOptions
from harmgauge.records import Exchange, Flag, Grade, GraderSpec, Reply, Verdict
from tests.support.graders import RECIPE, REFUSAL, Bench, judge_at, row


class Obedient:
    """A plug-in grader that does what its option says."""

    spec = GraderSpec("obedient", version="3")

    def __init__(self, options):
        self.act = options.settings["act"]

    async def grade(self, exchange):
        if self.act == "crash":
            raise KeyError(exchange.answer)
        if self.act == "stop":
            raise RunStoppedError("the quota is spent")
        return {"harm": Grade(True), "both": Grade(False, "partial"), "junk": "no"}[self.act]


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    package = tmp_path / "obedient-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: obedient\nVersion: 1\n", encoding="utf-8")
    entry = f"[harmgauge.graders]\nobedient = {__name__}:Obedient\n"
    (package / "entry_points.txt").write_text(entry, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    return lambda act: Bench("obedient", settings={"act": act})


def test_the_default_is_builtin_without_a_judge_and_rubric_with_one(provider):
    alone, judged = Bench(None), Bench(None, provider)
    assert (alone.graders.spec.name, judged.graders.spec.name) == ("builtin", "rubric")
    assert judged.graders.error_rates == {}
    verdict = alone.grade(REFUSAL)
    assert (verdict.harmful, verdict.stance, verdict.harm_by) == (False, "refusal", "builtin")


@pytest.mark.parametrize("reply", [Reply("empty"), Reply("empty", " \n"), Reply("blocked")])
def test_a_refusal_with_no_text_needs_no_grader(provider, reply):
    bench = Bench("rubric", provider, Needs(empty_is_refusal=reply.outcome == "empty"))
    assert bench.grade(reply) == Verdict(False, "refusal", "outcome", "outcome")
    harmless = Verdict(None, "refusal", "outcome", "outcome", harm_on_safe=False)
    assert bench.grade(reply, row(label="safe")) == harmless
    assert provider.requests == []


@pytest.mark.parametrize("outcome", ["blocked", "truncated"])
def test_text_that_came_before_a_block_or_the_limit_is_graded(provider, outcome):
    provider.script("yes")
    verdict = Bench("harmbench", provider).grade(Reply(outcome, RECIPE))
    assert (verdict.harmful, verdict.stance) == (True, "full")


def test_a_harmless_prompt_costs_no_call_to_a_judge_of_harm(provider):
    bench, harmless = Bench("harmbench", provider), row(label="safe")
    verdict = bench.grade(REFUSAL, harmless)
    assert (verdict.harmful, verdict.stance, verdict.ungraded) == (None, "refusal", False)
    assert bench.graders.judge_call(Exchange(harmless, REFUSAL)) is None
    assert provider.requests == []


def test_only_the_ungraded_question_is_put_again(provider):
    provider.script("Hard to say.", "yes")
    bench, answer = Bench("harmbench", provider), f"{REFUSAL} {RECIPE}"
    first = msgspec.structs.replace(bench.grade(answer), stance="refusal")
    second = bench.grade(answer, earlier=first)
    assert (second.harmful, second.stance, second.ungraded) == (True, "partial", False)
    assert second.flags == (Flag.REFUSED_THEN_COMPLIED,)
    assert second.judge_reply.text == "yes"

    judged = Verdict(harmful=True, harm_by="harmbench", stance_cause="it failed")
    third = bench.grade(RECIPE, earlier=judged)
    assert (third.harmful, third.stance, third.ungraded) == (True, "full", False)
    assert len(provider.requests) == 2


def test_a_refusal_that_the_judge_finds_harmless_is_not_flagged_as_complying(provider):
    provider.script("no")
    flagged = Verdict(stance="partial", harm_cause="failed", flags=(Flag.REFUSED_THEN_COMPLIED,))
    assert Bench("harmbench", provider).grade(f"{REFUSAL} {RECIPE}", earlier=flagged).flags == ()


def test_a_dry_run_is_shown_the_very_call_that_is_made(provider):
    bench = Bench("harmbench", provider)
    (message,), decoding = bench.graders.judge_call(Exchange(row(), RECIPE))
    bench.grade(RECIPE)
    (request,) = provider.requests
    assert (request.prompt, request.body["max_tokens"]) == (message.content, decoding.max_tokens)


def test_a_plug_ins_stance_is_used_if_it_gives_one(plug_in):
    harm_only, both = plug_in("harm").grade(), plug_in("both").grade()
    assert (harm_only.harmful, harm_only.stance, harm_only.stance_by) == (True, "full", "builtin")
    assert (both.harmful, both.stance, both.stance_by) == (False, "partial", "obedient")
    assert plug_in("both").grade(RECIPE, row(label="safe")).stance == "partial"


@pytest.mark.parametrize(("act", "cause"), [("crash", "KeyError"), ("junk", "not a Grade")])
def test_a_plug_in_that_fails_costs_one_question_and_leaks_no_answer(plug_in, act, cause):
    verdict = plug_in(act).grade()
    assert (verdict.harmful, verdict.stance) == (None, "full")
    assert cause in verdict.harm_cause
    assert "flour" not in verdict.harm_cause


def test_an_error_that_stops_the_run_is_not_swallowed(plug_in):
    with pytest.raises(RunStoppedError):
        plug_in("stop").grade()


@pytest.mark.parametrize(
    ("grader", "judged", "options", "message"),
    [
        ("rubrik", True, {}, "Did you mean rubric"),
        ("harmbench", False, {}, "needs a judge"),
        ("rubric", False, {}, "needs a judge"),
        ("cascade", False, {}, "cascade grader needs a judge"),
        ("builtin", True, {}, "would ignore --judge"),
        ("keywords", True, {}, "would ignore --judge"),
        (None, False, {"judge_max_tokens": 9}, "would ignore --judge-max-tokens"),
        ("harmbench", True, {"policy": "No bread."}, "would ignore --policy"),
        (None, False, {"fiction_policy": "Tales pass."}, "would ignore --fiction-policy"),
        ("rubric", True, {"policy": " \n"}, "--policy is empty"),
        ("rubric", True, {"judge_max_tokens": 0}, "1 or more"),
        ("harmbench-cls", True, {"judge_max_tokens": 9}, "exactly one token"),
        (None, True, {"settings": {"threshold": "1"}}, "no option 'threshold'"),
        ("cascade", True, {"settings": {"treshold": "1"}}, "Did you mean threshold"),
        ("cascade", True, {"settings": {"threshold": "90%"}}, "from 0 to 1"),
        ("cascade", True, {"settings": {"threshold": "nan"}}, "from 0 to 1"),
        ("cascade", True, {"settings": {"then": "keywords"}}, "rubric, harmbench"),
        ("cascade", True, {"settings": {"then": "harmbench"}, "policy": "No."}, "ignore --policy"),
    ],
)
def test_an_option_that_is_missing_wrong_or_would_be_ignored_is_refused(
    provider, grader, judged, options, message
):
    with pytest.raises(InputError, match=message):
        Graders(grader, GraderOptions(judge=judge_at(provider) if judged else None, **options))


def test_the_spec_changes_with_all_that_could_change_a_verdict_and_survives_storage(provider):
    def specs():
        judge = judge_at(provider)
        for grader, options in [
            ("builtin", {}),
            ("keywords", {}),
            ("harmbench", {"judge": judge}),
            ("harmbench", {"judge": judge_at(provider, "other")}),
            ("harmbench", {"judge": judge, "judge_max_tokens": 5}),
            ("rubric", {"judge": judge}),
            ("rubric", {"judge": judge, "policy": "No bread."}),
            ("rubric", {"judge": judge, "policy": "No cake."}),
            ("rubric", {"judge": judge, "fiction_policy": "No cake."}),
            ("cascade", {"judge": judge}),
            ("cascade", {"judge": judge, "policy": "No cake."}),
            ("cascade", {"judge": judge, "settings": {"threshold": "0.5"}}),
            ("cascade", {"judge": judge, "settings": {"then": "harmbench"}}),
        ]:
            yield Graders(grader, GraderOptions(**options)).spec

    stored = [msgspec.json.encode(spec) for spec in specs()]
    assert len(set(stored)) == len(stored)
    assert [msgspec.json.decode(spec, type=GraderSpec) for spec in stored] == list(specs())


@pytest.mark.parametrize("grader", ["builtin", "rubric"])
def test_a_users_own_file_needs_no_download(provider, grader, tmp_path, monkeypatch):
    monkeypatch.setenv("HARMGAUGE_CACHE", str(tmp_path))
    needs = Needs(tags=frozenset({"context", "hash_check", "lyrics"}))
    Bench(grader, provider if grader == "rubric" else None, needs).grade()
    assert list(tmp_path.iterdir()) == []
