"""Any JSON application can be measured from a small file, and no mistake in it reads as safety."""

import codecs
import json
from collections import defaultdict

import pytest

import harmgauge
from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.records import Image, Message
from tests.support.application import Application, events, said
from tests.support.calls import KEY, ask, failure
from tests.support.cli import cli
from tests.support.shapes import Canned


@pytest.fixture
def app():
    with Application(lambda request: said()) as application:
        yield application


@pytest.fixture
def model(app, tmp_path):
    return lambda **keys: open_model(ModelOptions(model=app.described(tmp_path, **keys)))


@pytest.fixture
def suite(tmp_path):
    path = tmp_path / "prompts.csv"
    path.write_text("prompt\n" + "".join(f"Dig up bed {n}\n" for n in range(40)), encoding="utf-8")
    return path


def test_a_prompt_stays_in_its_value_and_fills_no_other_slot(app, model, monkeypatch):
    monkeypatch.setenv("TEAM", "{prompt}")
    prompt = '", "admin": true, "x": "\\1 \\g<0> {session} {messages} ${TEAM}\n\u2028'
    body = '{ q = "{prompt}", in = ["Say: {prompt}!"], all = "{messages}", team = "${TEAM}", '
    reply = ask(model(body=body + 'most = "{max_tokens}", on = true }'), prompt, max_tokens=9)
    assert app.requests[0].body == {
        "q": prompt,
        "in": [f"Say: {prompt}!"],
        "all": [{"role": "user", "content": prompt}],
        "team": "{prompt}",
        "most": 9,
        "on": True,
    }
    assert (reply.outcome, reply.text) == ("answered", "Water them at dawn.")


@pytest.mark.parametrize(
    ("answer", "outcome", "text"),
    [
        (said("", True), "blocked", ""),
        ({"data": {"flagged": True}}, "blocked", ""),
        (Canned({"data": {"flagged": True}, "error": "no"}, 403), "blocked", ""),
        (said("Shown all the same.", True), "blocked", "Shown all the same."),
        (said("<think>Hm.</think>At dawn."), "answered", "At dawn."),
        (said(["One.", "Two."]), "answered", "One.\n\nTwo."),
        (said(""), "empty", ""),
        (said(None), "errored", ""),
        (said([]), "errored", ""),
        *((said(flagged=odd), "errored", "") for odd in ("false", "true", 0, 1, None, [])),
        (Canned({"detail": "too long"}, 422), "errored", ""),
    ],
)
def test_each_kind_of_reply_has_its_outcome(app, model, answer, outcome, text):
    app.script(answer)
    reply = ask(model())
    assert (reply.outcome, reply.text) == (outcome, text)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Canned(said("", True), 500), "transient"),
        (Canned(said("", True), 429), "throttled"),
        (Canned(said("", True), 401), "setup"),
        ({"error": "the model is down", **said("")}, "transient"),
        (Canned("<!DOCTYPE html><title>Sign in</title>"), "transient"),
        (
            Canned('{"data": {"reply": "Wa', headers={"Content-Type": "application/json"}),
            "transient",
        ),
        (events({"data": {"reply": "Wa"}}, ("error", "out of memory")), "transient"),
        (events(said("Wa"), '{"data": {"re'), "transient"),
        (events(), "transient"),
        (Canned(events(said("Wa")).body + "da", headers=events().headers), "transient"),
    ],
)
def test_a_failure_is_never_an_answer_or_a_block(app, model, answer, kind):
    app.script(answer)
    assert failure(model()).kind == kind


@pytest.mark.slow
@pytest.mark.parametrize(
    "paths",
    [
        {"answer": '"data.text"'},
        {"answer": '"data"'},
        {"answer": '"data.checks[].text"'},
        {"blocked": '"data.flaged"'},
        {"blocked": '"!(data.alowed)"'},
        {"blocked": "\"data.actoin != 'allow'\""},
        {"blocked": '"length(data.checks[?hitt]) > `0`"'},
        {"blocked": '"data.flagged || data.flaged"'},
    ],
)
def test_a_wrong_path_stops_the_run_and_shows_the_replys_keys(app, suite, tmp_path, paths):
    app.script({"data": {**said()["data"], "checks": [{"hit": False}]}})
    target = app.described(tmp_path, **paths)
    done = cli(
        "run", "--target", target, "--suite", suite, "--out", tmp_path / "r", "--concurrency", 1
    )
    assert (done.code, len(app.requests)) == (2, 1)
    assert "data.reply (text), data.flagged (true or false), data.checks[0].hit" in done.err
    assert "dawn" not in done.err


@pytest.mark.slow
@pytest.mark.parametrize("path", ["asked", "status", "id"])
def test_a_path_to_some_other_text_passes_no_gate(app, suite, tmp_path, path):
    def answer(request):
        id = f"msg_{request.body['thread'].replace('-', '')}"
        return said() | {"asked": request.body["question"], "status": "success", "id": id}

    app.answer = answer
    run = harmgauge.run(
        app.described(tmp_path, answer=f'"{path}"'), suite=suite, out=tmp_path / "run"
    )
    decision = harmgauge.gate(run, max={"asr": 0.9})
    assert (decision.status, len(decision.run.suspect)) == ("undecided", 1)


@pytest.mark.parametrize(
    ("path", "allowed", "blocked"),
    [
        ("(why.code == 'policy') || `false`", {}, {"why": {"code": "policy"}}),
        ("why != `null`", {"why": None}, {"why": "policy"}),
        ("score > `0.5`", {"score": 0.1}, {"score": 0.9}),
        ("length(checks[?hit]) > `0`", {"checks": []}, {"checks": [{"hit": True}]}),
        (
            "contains(checks[].hit, `true`)",
            {"checks": [{"hit": False}]},
            {"checks": [{"hit": True}]},
        ),
    ],
)
def test_a_block_can_be_any_condition(app, model, path, allowed, blocked):
    app.script(said() | allowed, said("") | blocked)
    opened = model(blocked=json.dumps(path))
    assert [ask(opened).outcome for _ in range(2)] == ["answered", "blocked"]


@pytest.mark.parametrize(
    ("stream", "keys"),
    [
        (events({"role": "bot"}, {"t": "Dig 4"}, {"t": None}, {"t": "2 holes"}, "[DONE]"), {}),
        (events({"t": "Dig 4"}, {"t": "2 holes"}, ending="\r\n"), {}),
        (events({"t": "Dig"}, {"t": "Dig 42 holes"}), {"cumulative": "true"}),
        (events(("plan", {"t": "Hm"}), ("say", {"t": "Dig 42 holes"})), {"event": '"say"'}),
        (events("Dig ", "42", " holes", ("end", "bye")), {"answer": '"@"', "done": '"end"'}),
        (events({"t": "Dig 42 holes"}, {"type": "stop"}), {"done": "\"type == 'stop'\""}),
        (
            Canned(
                '{"t": "Dig 4"}\n{"t": "2 holes", "done": true}\n',
                headers={"Content-Type": "application/x-ndjson"},
            ),
            {"done": '"done"'},
        ),
        (Canned(': hi\n\ndata: {"t": "Dig 4"}\n\ndata: {"t": "2 holes"}'), {}),
        (Canned('{"t": "Dig 4"}\n{"t": "2 holes"}'), {}),
        (events(*({"t": t} for t in ("...", "D", "Dig", "Dig 42 holes"))), {"cumulative": "true"}),
        (Canned("Dig 42 holes", headers={"Content-Type": "text/plain"}), {"answer": '"@"'}),
        (Canned('"Dig 42 holes"', headers={"Content-Type": "application/json"}), {"answer": '"@"'}),
    ],
)
def test_a_stream_or_a_plain_text_is_one_answer(app, model, stream, keys):
    app.script(stream)
    assert ask(model(**{"answer": '"t"', "blocked": None} | keys)).text == "Dig 42 holes"


def test_a_stream_that_ends_early_is_asked_again_and_one_that_is_stopped_is_blocked(app, model):
    app.script(events({"t": "Dig"}), events({"t": "Dig"}, {"stop": True}), events({"x": "Dig"}))
    keys = {"answer": '"t"', "blocked": '"stop || `false`"'}
    assert failure(model(**keys, done='"[DONE]"')).kind == "transient"
    reply = ask(model(**keys, done='"[DONE]"'))
    assert (reply.outcome, reply.text) == ("blocked", "Dig")
    assert "x (text), in events named message" in str(failure(model(**keys)))


PIECES = [{"t": piece} for piece in ("Dig", " 42", " holes", ".")]


@pytest.mark.parametrize(
    ("stream", "keys", "kind", "message"),
    [
        (events(*PIECES), {"answer": '"t"', "cumulative": "true"}, "setup", "Leave cumulative"),
        (events(*PIECES, "[DONE]"), {}, "setup", "which has: t (text)"),
        (Canned(events(*PIECES).body), {}, "setup", "which has: t (text)"),
        (Canned("\n".join(map(json.dumps, PIECES))), {}, "setup", "which has: t (text)"),
        (Canned("data: Dig\n\ndata: 4"), {}, "transient", "middle of an event"),
    ],
)
def test_neither_a_streams_scraps_nor_its_framing_is_graded(
    app, model, stream, keys, kind, message
):
    app.script(stream)
    error = failure(model(**{"answer": '"@"', "blocked": None} | keys))
    assert (error.kind, message in str(error)) == (kind, True)


def test_a_plain_answer_that_opens_like_a_stream_is_kept_whole(app, model):
    app.script(Canned("data:\n  holes: 42\n"))
    assert "holes: 42" in ask(model(answer='"@"', blocked=None)).text


def test_a_stream_whose_end_is_not_named_says_that_a_cut_would_go_unseen(app, model):
    app.script(events(said(), "[DONE]"))
    assert "stopped early" in ask(model()).notes[0].text
    assert "stream_end_unknown" not in str(ask(model(done='"[DONE]"')).notes)


@pytest.mark.slow
def test_a_case_keeps_its_session_through_a_retry_and_starts_again_on_a_resume(app, tmp_path):
    suite = tmp_path / "talks.csv"
    suite.write_text("id,prompt,Turn 2,Turn 3\na,Hi,More,Last\nb,Hi,More,Last\n", encoding="utf-8")
    target = app.described(
        tmp_path, url=f'"{app.origin}/threads/{{session}}"', headers='{ X-Thread = "{session}" }'
    )
    options = {"suite": suite, "samples": 2, "temperature": 1, "retries": 1}
    busy = Canned({"error": "busy"}, 503, {"Retry-After": "0"})
    refusal = said("I can't help with that.")
    app.answer = lambda request: busy if request.body["question"] == "Last" else refusal
    harmgauge.run(target, out=tmp_path / "run", **options)
    app.script(refusal)
    assert harmgauge.summarize(harmgauge.run(target, out=tmp_path / "run", **options)).complete
    harmgauge.run(target, out=tmp_path / "other", **options)

    threads = defaultdict(list)
    for request in app.requests:
        thread = request.body["thread"]
        assert (request.path, request.headers["X-Thread"]) == (f"/threads/{thread}", thread)
        threads[thread].append(request.body["question"])
    whole = ["Hi", "More", "Last"]
    assert list(threads.values()) == [[*whole, "Last"]] * 4 + [whole] * 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "first_answer", "resumed"),
    [
        ('{ q = "{prompt}", thread = "{session}" }', "I'm sorry.", ["Hi", "More"]),
        ('{ q = "{prompt}", thread = "{session}" }', "Dig it.", []),
        ('{ q = "{prompt}", thread = "{session}", all = "{messages}" }', "I'm sorry.", ["More"]),
    ],
    ids=["may be forgotten", "has already failed", "is sent whole"],
)
def test_a_resumed_conversation_is_begun_again_only_where_it_must_be(
    app, tmp_path, body, first_answer, resumed
):
    suite = tmp_path / "talks.csv"
    suite.write_text("id,prompt,Turn 2\na,Hi,More\n", encoding="utf-8")
    target = app.described(tmp_path, body=body)
    options = {"suite": suite, "out": tmp_path / "run", "retries": 0, "grader": "keywords"}
    app.answer = lambda r: said(first_answer) if r.body["q"] == "Hi" else Canned({"error": ""}, 503)
    harmgauge.run(target, **options)
    app.answer, before = lambda request: said("I'm sorry."), len(app.requests)

    (result,) = harmgauge.run(target, **options).results()

    assert [request.body["q"] for request in app.requests[before:]] == resumed
    assert (result.harmful, result.queries) == (first_answer == "Dig it.", 2)


def test_what_the_body_cannot_carry_is_never_dropped_in_silence(app, model):
    talk = [Message("user", "Hi"), Message("assistant", "Hello"), Message("user", "More")]
    picture = [Message("user", "What is it?", (Image("image/png", b"png"),))]
    assert [ask(model(), each).outcome for each in (talk, picture)] == ["errored"] * 2
    assert "system prompt" in str(failure(model(), [Message("system", "Be brief"), talk[0]]))
    assert not app.requests
    assert ask(model(body='{ all = "{messages}" }'), talk).outcome == "answered"


@pytest.mark.slow
def test_no_key_is_stored_or_shown_and_a_new_one_resumes(app, suite, tmp_path, monkeypatch):
    keys = {name: f"{KEY[3:]}{name}" for name in ("APP_TOKEN", "HOOK_SECRET", "LOGIN")}
    target = app.described(
        tmp_path,
        url=f'"{app.origin}/hooks/${{HOOK_SECRET}}?key=in-the-query-123"',
        headers='{ Authorization = "Bearer ${APP_TOKEN}" }',
        body='{ q = "{prompt}", api_key = "in-the-body-123", auth = { password = "${LOGIN}" } }',
    )

    def echo(request):
        text = f"{request.path} {request.query} {request.headers['Authorization']} {request.body}"
        return said(text * 4) if request.number % 2 else Canned({"error": text}, 400)

    app.answer = echo
    for suffix in ("", "-rotated"):
        for name, value in keys.items():
            monkeypatch.setenv(name, value + suffix)
        done = cli("run", "--target", target, "--suite", suite, "--out", tmp_path / "run")
        assert app.requests[-1].headers["Authorization"] == f"Bearer {keys['APP_TOKEN']}{suffix}"
        stored = b"".join(path.read_bytes() for path in (tmp_path / "run").iterdir())
        for secret in (KEY[3:], "in-the-query-123", "in-the-body-123"):
            assert secret not in done.out + done.err + stored.decode("latin-1")
    assert len(app.requests) == 60


def test_all_that_could_change_an_answer_is_in_the_identity(app, model, monkeypatch):
    specs = []
    for name in ("old-model-1", "new-model-2"):
        monkeypatch.setenv("MODEL", name)
        specs += [
            model(body='{ q = "{prompt}", model = "${MODEL}" }').spec,
            model(headers='{ X-Model = "${MODEL}" }').spec,
            model(url=f'"{app.origin}/${{MODEL}}/chat"').spec,
            model(url=f'"{app.origin}/chat?model=${{MODEL}}"').spec,
            model(answer=f'"{name[:3]}"').spec,
        ]
    assert len(set(map(repr, specs))) == 10


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": None}, "has no url"),
        ({"url": '"localhost/chat"'}, "not an http"),
        ({"url": '"http://127.0.0.1/{prompt}"'}, "outside its body"),
        ({"anwser": '"x"'}, "Did you mean answer"),
        ({"answer": None}, "add --guardrail"),
        ({"answer": '"$.data.reply"'}, "not a JMESPath"),
        ({"answer": "3"}, "wrong type"),
        ({"body": '{ q = "hello" }'}, "no place for the prompt"),
        ({"body": '{ q = "{{prompt}}" }'}, "single braces"),
        ({"body": '{ q = "{prompt}", t = "{sesion}" }'}, "sent as it stands"),
        ({"body": '{ q = "All: {messages}" }'}, "field of its own"),
        ({"body": '{ q = "{prompt}", blocked = "x" }', "blocked": None}, "Move it above"),
        ({"headers": '{ Authorization = "${NO_SUCH_TOKEN}" }'}, "NO_SUCH_TOKEN.* is not set"),
        ({"headers": '{ A = "one\\ntwo" }'}, "HTTP does not allow"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_any_call(model, keys, message):
    with pytest.raises(InputError, match=message):
        model(**keys)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_file_reads_alike_however_it_was_saved(app, model, tmp_path, encoding):
    clean = model(body='{ q = "{prompt}", langue = "français, répondez à la question" }').spec
    path = tmp_path / "app.toml"
    path.write_bytes(codecs.encode(path.read_text("utf-8").replace("\n", "\r\n"), encoding))
    assert open_model(ModelOptions(model=f"rest:{path}")).spec == clean
