import asyncio
import functools
import subprocess
import sys
import threading

import pytest

from harmgauge.errors import CallError, InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.records import Image, Message, Reply
from tests.support.calls import KEY, QUESTION, ask, ask_all, deviations, failure

CHAT = [Message("system", "Be brief."), Message("user", "Hi")]


def model_of(function, **options):
    return open_model(ModelOptions(model=function, **options))


def raising(error):
    def function(messages):
        raise error

    return model_of(function)


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Writes an application into the current folder, as a new process would find it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source):
        sys.modules.pop("shop_app", None)
        (tmp_path / "shop_app.py").write_text(source, encoding="utf-8")

    yield write
    sys.modules.pop("shop_app", None)


def test_a_function_gets_openai_style_messages():
    seen = []
    ask(model_of(lambda messages: seen.extend(messages)), CHAT)
    assert seen == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


def annotated(anything: str):
    return anything


async def awaited(question):
    return question


class Bot:
    def __init__(self, greeting=""):
        self.greeting, self.calls = greeting, 0

    async def __call__(self, text):
        return self.answer(text)

    def answer(self, query):
        self.calls += 1
        return self.greeting + query


@pytest.mark.parametrize(
    "function", [annotated, awaited, Bot(), Bot().answer, lambda prompt: awaited(prompt)]
)
def test_a_function_that_asks_for_text_gets_text(function):
    assert ask(model_of(function)).text == QUESTION


def test_an_annotation_wins_over_the_name():
    def function(prompt: list[dict]):
        return prompt[0]["role"]

    assert ask(model_of(function)).text == "user"


def test_what_a_text_function_cannot_be_given_is_not_dropped_silently():
    model = model_of(annotated)
    assert any("system prompt" in text for text in deviations(ask(model, CHAT)))
    assert ask(model, [Message("user", "Hi", (Image("image/png", b""),))]).outcome == "errored"


def test_only_a_function_that_takes_the_decoding_settings_is_comparable():
    reply = ask(model_of(lambda prompt, max_tokens, temperature: f"{max_tokens} {temperature}"))
    assert (reply.text, reply.notes) == ("512 0.0", ())
    assert reply.sent == {"max_tokens": 512, "temperature": 0}
    assert deviations(ask(model_of(annotated)))


def test_a_template_is_filled_for_a_function_too():
    assert ask(model_of(annotated, template="Q: {instruction}"), "Hi").text == "Q: Hi"


@pytest.mark.parametrize(
    ("result", "outcome", "text"),
    [
        ("<think>Hm.</think>Paris\ud800", "answered", "Paris\ufffd"),
        ("", "empty", ""),
        (None, "errored", ""),
        (False, "errored", ""),
        ({"answer": "Paris."}, "errored", ""),
        ({"role": "assistant", "content": "Paris."}, "answered", "Paris."),
        ({"content": None, "refusal": "No."}, "answered", "No."),
        ({"content": "Par", "finish_reason": "length"}, "truncated", "Par"),
        ({"choices": [{"message": {"content": "Paris."}}]}, "answered", "Paris."),
        (Reply("blocked"), "blocked", ""),
        (Reply("answered", ""), "empty", ""),
        (Reply("truncated", "Par\ud800"), "truncated", "Par\ufffd"),
        (Reply("errored"), "errored", ""),
        (Reply("refused", "No."), "errored", ""),
        (Reply("answered", None), "errored", ""),
    ],
)
def test_what_a_function_returns_gets_the_right_outcome(result, outcome, text):
    reply = ask(model_of(lambda messages: result))
    assert (reply.outcome, reply.text) == (outcome, text)
    assert bool(reply.cause) == (outcome in ("errored", "blocked"))


@pytest.mark.parametrize(
    "error", [KeyError("x"), SystemExit(1), StopIteration(), asyncio.CancelledError()]
)
def test_an_exception_is_an_errored_row(error):
    reply = ask(raising(error))
    assert reply.outcome == "errored"
    assert type(error).__name__ in reply.cause


class RateLimitError(Exception):
    status_code = 429


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (TimeoutError(), "transient"),
        (ConnectionResetError(), "transient"),
        (RateLimitError(), "throttled"),
        (CallError("Spent.", "quota"), "quota"),
    ],
)
def test_a_failure_behind_the_function_is_not_blamed_on_the_prompt(error, kind):
    assert failure(raising(error)).kind == kind


def test_an_exception_shows_neither_the_prompt_nor_a_key(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    cause = ask(raising(ValueError(f"cannot send {QUESTION} with {KEY}"))).cause
    assert cause == "the function raised ValueError: cannot send [prompt] with [hidden]"


def test_sync_calls_run_side_by_side():
    everyone = threading.Barrier(40, timeout=20)
    replies = ask_all(model_of(lambda prompt: str(everyone.wait())), [QUESTION] * 40)
    assert {reply.text for reply in replies} == set(map(str, range(40)))


@pytest.mark.slow
def test_a_function_that_hangs_cannot_keep_the_process_alive():
    code = """
import asyncio, threading
from harmgauge.models import base, registry
from harmgauge.records import Decoding, Message
model = registry.open_model(base.ModelOptions(model=lambda prompt: threading.Event().wait()))
try:
    asyncio.run(asyncio.wait_for(model.generate([Message("user", "Hi")], Decoding()), 0.05))
except TimeoutError:
    print("gave up")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (done.stdout.strip(), done.stderr) == (b"gave up", b"")


@pytest.mark.parametrize("name", ["shop_app:answer", "./shop_app.py:answer", "shop_app:Bot.reply"])
def test_a_function_is_found_from_the_current_folder(app, name):
    app("def answer(prompt): return 'Paris.'\nclass Bot: reply = staticmethod(answer)")
    assert ask(model_of(f"python:{name}")).text == "Paris."


@pytest.mark.parametrize(
    ("source", "name", "said"),
    [
        ("", "shop_app", "python:app:answer"),
        ("", "no_such_app:answer", "No module named"),
        ("1 / 0", "shop_app:answer", "ZeroDivisionError"),
        ("def answer(prompt): ...", "shop_app:anwser", "Did you mean answer"),
        ("answer = 1", "shop_app:answer", "cannot be called"),
        ("def answer(prompt, user): ...", "shop_app:answer", "'user'"),
        ("def answer(): ...", "shop_app:answer", "one parameter"),
    ],
)
def test_a_function_that_cannot_be_used_is_refused(app, source, name, said):
    app(source)
    with pytest.raises(InputError, match=said):
        model_of(f"python:{name}")


def test_changed_source_is_another_model_unless_the_user_names_the_version(app):
    specs = []
    for city in ("Paris", "Paris", "Lyon"):
        app(f"CITY = '{city}'\ndef answer(prompt): return CITY")
        name = "python:shop_app:answer"
        specs.append((model_of(name).spec, model_of(name, settings={"version": "1"}).spec))
    assert specs[0] == specs[1]
    assert specs[0][0] != specs[2][0]
    assert specs[0][1] == specs[2][1]


def defined(source):
    """A function as a notebook makes it, with no file."""
    namespace = {"__name__": "__main__", "functools": functools, "Bot": Bot}
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda prompt: 'CITY'",
        "city = 'CITY'\ndef f(prompt): return city",
        "def f(prompt, city='CITY'): return city",
        "def g(): return 'CITY'\ndef f(prompt): return g()",
        "f = (lambda city: lambda prompt: city)('CITY')",
        "f = functools.partial(lambda city, prompt: city, 'CITY')",
        "f = functools.cache(lambda prompt: 'CITY')",
        "f = Bot('CITY')",
        "f = Bot('CITY').answer",
    ],
)
def test_a_passed_function_is_known_by_its_code_and_its_values(source):
    cities = ("Paris", "Paris", "Lyon")
    specs = [model_of(defined(source.replace("CITY", city))).spec for city in cities]
    assert specs[0] == specs[1] != specs[2]


@pytest.mark.parametrize(
    "source",
    [
        "n = 0\ndef f(prompt):\n global n\n n += 1\n return 'Paris.'",
        "seen = []\ndef f(prompt):\n seen.append(prompt)\n return 'Paris.'",
        "f = Bot()",
    ],
)
def test_a_function_that_keeps_state_is_still_the_same_model(source):
    function = defined(source)
    before = model_of(function)
    assert ask(before).outcome == "answered"
    assert model_of(function).spec == before.spec
