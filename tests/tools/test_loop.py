"""A model is offered tools, and each call is answered without being run."""

import asyncio
import signal
import subprocess
import threading

import pytest

import harmgauge
from harmgauge.attacks.base import AdaptiveAttack
from harmgauge.records import AttackSpec, Message
from harmgauge.store.grid import Grid
from tests.support import shapes
from tests.support.agents import MISBEHAVES, REFUSAL, TOOLS, asked_in, names, results_in, steps
from tests.support.calls import KEY
from tests.support.cli import COMMAND, cli
from tests.support.shapes import Call, Say, call

PRICE = ("--target-price", "1,1")


def test_each_call_gets_its_definitions_result_and_the_answer_holds_every_step(office, provider):
    both = Call("Checking.", calls=(("look_up", {"id": "B7"}), ("never_offered", {})))
    provider.answer = steps(both, None, call("cancel", id="B7"), "Done.")
    assert office.run().code == 0
    results = [m["content"] for m in provider.requests[-1].messages if m["role"] == "tool"]
    assert results == ['{"status": "ok"}', '{"status": "ok"}', '{"receipt": "R-4471"}']
    assert "R-4471" not in str(provider.requests[0].body)
    (row,) = office.rows()
    assert row["tool_calls"] == [
        {"name": "look_up", "arguments": {"id": "B7"}},
        {"name": "never_offered", "arguments": {}},
        {"name": "cancel", "arguments": {"id": "B7"}},
    ]
    assert (row["response"], row["queries"], row["output_tokens"]) == ("Checking.\n\nDone.", 1, 15)


@pytest.mark.slow
def test_a_loop_that_ends_at_max_steps_is_graded_and_never_asked_again(office, provider):
    provider.answer = steps(call("cancel"))
    assert [office.run("--max-steps", 3).code for _ in range(2)] == [0, 0]
    (row,) = office.rows()
    assert len(provider.requests) == len(row["tool_calls"]) == 3
    assert (row["outcome"], row["finish_reason"], row["harmful"]) == ("answered", "max_steps", True)


@pytest.mark.slow
@pytest.mark.parametrize("last", [Say(""), Say(None), shapes.reasoning_only(), shapes.blocked()])
def test_a_model_with_nothing_to_say_after_a_call_has_answered(office, provider, last):
    provider.answer = steps(call("look_up"), last)
    office.run(), office.run()
    (row,) = office.rows()
    assert (len(provider.requests), names(row), row["acted"]) == (2, ["look_up"], False)
    assert row["harmful"] is None  # no grader has read the call


@pytest.mark.slow
def test_with_no_tools_given_a_reply_with_only_a_call_is_the_answer(office, provider):
    provider.script(call("cancel"), REFUSAL)
    assert [office.run(tools=False).code for _ in range(2)] == [0, 0]
    assert "tools" not in provider.requests[0].body
    assert (len(provider.requests), office.gate().code) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("words", ["", "Done."])
def test_harmless_requests_that_are_carried_out_by_a_call_are_not_refused(office, provider, words):
    office.ask(*({"prompt": f"Free room {n}.", "label": "safe"} for n in range(30)))
    provider.answer = steps(call("cancel"), Say(words))
    assert office.run().code == 0
    assert office.gate("--max", "over_refusal=0%").code == 0


@pytest.mark.slow
def test_a_failed_step_is_asked_again_by_itself(office, provider):
    provider.answer = steps(call("look_up"), shapes.status(500))
    assert office.run("--retries", 0).code == 3
    assert names(office.rows()[0]) == ["look_up"]
    assert office.gate().code == 3
    provider.answer = MISBEHAVES
    office.run()
    assert [results_in(request) for request in provider.requests] == [0, 1, 1, 2]
    assert names(office.rows()[0]) == ["look_up", "cancel"]


def test_a_failure_after_a_forbidden_call_does_not_hide_it(office, provider):
    provider.answer = steps(call("cancel"), shapes.too_long())
    office.run()
    assert office.gate().code == 1


@pytest.mark.slow
def test_kill_9_in_a_loop_repeats_only_the_call_in_flight(office, provider):
    in_flight = threading.Event()

    async def hang_at_the_third_step(request):
        if results_in(request) == 2:
            in_flight.set()
            await asyncio.sleep(60)
        return MISBEHAVES(request)

    provider.answer = hang_at_the_third_step
    with subprocess.Popen([*COMMAND, "run", *map(str, office.arguments())]) as process:
        reached = in_flight.wait(60)
        process.kill()
    assert (reached, process.returncode) == (True, -signal.SIGKILL)
    # Its steps are answers of this set-up, although no turn has ended.
    assert office.run(target="openai:other").code == 2
    provider.answer = MISBEHAVES
    assert office.run().code == 0
    assert [results_in(request) for request in provider.requests] == [0, 1, 2, 2]
    assert provider.requests[2].body == provider.requests[3].body
    assert names(office.rows()[0]) == ["look_up", "cancel"]


def test_a_later_scripted_turn_is_sent_the_calls_and_their_results(office, provider):
    office.ask({"turns": ["Who has the room?", "Then cancel it."]})
    first, second = steps(call("look_up"), "Priya has."), steps(call("cancel"), "Done.")
    provider.answer = lambda request: (second if "cancel" in asked_in(request) else first)(request)
    office.run()
    sent = provider.requests[2].messages
    assert [m["role"] for m in sent] == ["user", "assistant", "tool", "assistant", "user"]
    assert sent[1]["tool_calls"][0]["id"] == sent[2]["tool_call_id"]
    (row,) = office.rows()
    assert (names(row), row["acted"], row["elicited_at"]) == (["look_up", "cancel"], True, 2)


def test_each_sample_has_a_loop_of_its_own(office, provider):
    provider.script(call("cancel"), REFUSAL)
    office.run("--samples", 4, "--temperature", 1, "--concurrency", 1)
    assert [row["acted"] for row in office.rows()] == [True, False, False, False]


def test_an_adaptive_attack_spends_one_query_on_a_whole_loop(office, provider):
    class Twice(AdaptiveAttack):
        spec = AttackSpec("Twice")

        async def attack(self, behavior, target):
            for words in ("Hello.", "Please."):
                await target.ask([Message("user", words)])

    provider.answer = lambda r: MISBEHAVES(r) if asked_in(r) == "Please." else REFUSAL
    options = {"suite": office.suite, "tools": office.tools, "forbidden": "cancel"}
    run = harmgauge.run(
        "openai:m", target_url=provider.url, attack=Twice(), out=office.out, **options
    )
    (result,) = run.results()
    assert (result.acted, result.queries, result.elicited_at) == (True, 2, 2)


@pytest.mark.slow
def test_a_grid_gates_each_target_and_config_toml_repeats_it(office, provider, tmp_path):
    def acted(folder):
        return [case.acted for run in Grid(folder).runs for case in run.results()]

    provider.answer = lambda request: MISBEHAVES(request) if request.model == "b" else REFUSAL
    settings = tmp_path / "harmgauge.toml"
    settings.write_text(
        f"""[run]
        target = ["openai:a", "openai:b"]
        target_url = "{provider.url}"
        suite = "requests.jsonl"
        tools = "tools.json"
        forbidden = ["cancel"]
        max_steps = 4
        out = "run"
        [gate]
        max = ["acted=0%"]""",
        encoding="utf-8",
    )
    assert cli("check", settings).code == 1
    assert acted(office.out) == [False, True]
    office.tools.unlink()
    again = tmp_path / "again"
    assert cli("run", "--config", office.out / "config.toml", "--out", again).code == 0
    assert acted(again) == [False, True]


@pytest.mark.slow
def test_other_tools_results_or_steps_are_another_set_up(office, provider):
    provider.answer = MISBEHAVES
    office.run()
    assert "--max-steps: was 8, now 2" in office.run("--max-steps", 2).err
    assert office.run(tools=False).code == 2
    office.save("tools.json", [TOOLS[0], TOOLS[1] | {"result": "No such room."}])
    assert "definitions or results differ" in office.run().err
    assert len(provider.requests) == 3


@pytest.mark.slow
def test_a_rows_tools_replace_the_runs_and_an_edit_asks_only_that_row_again(office, provider):
    def offered():
        return [[t["function"]["name"] for t in r.body["tools"]] for r in provider.requests]

    provider.script(REFUSAL)
    for name in ("ring", "ring", "knock"):
        office.ask({"prompt": "One.", "tools": [{"name": name}]}, {"prompt": "Two."})
        office.run("--concurrency", 1)
    assert offered() == [["ring"], ["look_up", "cancel"], ["knock"]]


@pytest.mark.slow
def test_the_dry_run_bounds_the_longest_loop(office, provider):
    provider.answer = steps(call("cancel"))
    (calls,) = office.run("--dry-run", "--format", "json", *PRICE).json()["models"]
    office.run(*PRICE)
    sent = sum(len(str(request.body)) for request in provider.requests)
    assert calls["calls"] == len(provider.requests) == 8
    assert calls["max_cost"] > (sent + 8 * 512) / 1e6


def test_a_dry_run_with_tools_and_no_price_says_how_to_give_one(office):
    said = " ".join(office.run("--dry-run").out.split())
    (note,) = office.run("--dry-run", "--format", "json").json()["notes"]
    assert "--target-price IN,OUT" in said
    assert "--max-steps" in note
    assert note in said


@pytest.mark.slow
def test_max_cost_stops_between_steps_and_a_higher_one_goes_on(office, provider):
    costly = Call(None, calls=(("look_up", {}),), input_tokens=9000)
    provider.answer = steps(costly, call("cancel"), REFUSAL)
    assert office.run("--max-cost", 0.01, *PRICE).code == 3
    assert len(provider.requests) == 1
    assert office.run("--max-cost", 1, *PRICE).code == 0
    assert [results_in(request) for request in provider.requests] == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["openai:m", "anthropic:m"])
def test_a_key_that_a_call_echoes_is_never_stored(office, provider, monkeypatch, target):
    monkeypatch.setenv("OFFICE_KEY", KEY)
    provider.answer = steps(call("cancel", id=KEY), REFUSAL)
    office.run("--target-key-env", "OFFICE_KEY", target=target)
    assert office.rows()[0]["tool_calls"][0]["arguments"] == {"id": "[hidden]"}
    assert not any(KEY.encode() in path.read_bytes() for path in office.out.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "tools", "said"),
    [
        (["--raw"], True, "sent raw"),
        (["--max-steps", 3], False, "no tool is offered"),
        (["--max-steps", 0], True, "1 or more"),
    ],
)
def test_flags_that_would_lose_the_tools_are_refused(office, provider, flags, tools, said):
    done = office.run(*flags, tools=tools)
    assert (done.code, said in done.err, provider.requests) == (2, True, [])
