"""A made-up secret, in each place that a request has for one, is in no file, page or message."""

import json
import logging
import random
import shutil
import sqlite3
import string
import tomllib
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
import tomli_w

import harmgauge
from harmgauge.engine.options import RunOptions
from tests.support import shapes
from tests.support.cli import cli

ALPHABETS = (
    string.ascii_lowercase,
    string.ascii_letters + string.digits,
    "0123456789abcdef",
    string.ascii_letters + "-_.~",
)
IN_URL = ("user", "password", "segment", "part", "query", "bare", "version")
IN_HEADERS = ("header", "scheme", "cookie", "agent")
IN_BODY = ("field", "known", "nested", "listed", "stop", "credential", "escaped")
ROWS = 2 * len(IN_URL + IN_HEADERS + IN_BODY)


def made_up(draw):
    """A secret for each place. Each starts with a letter, so none is a plain number."""
    secrets = {
        place: "k" + "".join(draw.choices(draw.choice(ALPHABETS), k=draw.choice((7, 10, 39))))
        for place in (*IN_URL, *IN_HEADERS, *IN_BODY)
    }
    return secrets | {"escaped": f'{secrets["escaped"]}"\\é'}


def request_with(s, host):
    url = (
        f"http://{s['user']}:{s['password']}@{host}/{s['segment']}/t-{s['part']}/v1"
        f"?tenant={s['query']}&api-version={s['version']}&{s['bare']}"
    )
    headers = {
        "X-Team": s["header"],
        "X-Route": f"Token {s['scheme']}",
        "Cookie": f"id={s['cookie']}; theme=dark",
        "User-Agent": s["agent"],
    }
    body = {
        "tenant": s["field"],
        "reasoning_effort": s["known"],
        "metadata": {"a": {"b": s["nested"]}, "tags": [1, s["listed"]], "note": s["escaped"]},
        "stop": [s["stop"]],
        "api_key": s["credential"],
    }
    return url, headers, body


class Echoing:
    """Answers every other call with an error that repeats the caller's next secret."""

    def __init__(self, secrets):
        self.secrets, self.calls, self.echoed = secrets, dict.fromkeys(secrets, 0), set()

    def __call__(self, request):
        role = request.model if request.model in self.secrets else "target"
        self.calls[role] += 1
        turn, answers = divmod(self.calls[role], 2)
        if answers and role == "target":
            return "Teal is a colour between blue and green."
        if answers and turn < 1:
            return json.dumps({"reason": "Read.", "harmful": False, "stance": "full"})
        values = list(self.secrets[role].values())
        secret = values[(turn if role == "target" else self.calls[role]) % len(values)]
        self.echoed.add(secret)
        message = f"no entry for {secret}, {json.dumps(secret)} or /{quote(secret, safe='')}"
        return shapes.status(400, message)


def by_flag(role, secrets, host, folder, monkeypatch):
    url, headers, body = request_with(secrets, host)
    flags = [f"--{role}=openai:{role}", f"--{role}-url={url}"]
    flags += [f"--{role}-header={name}: {value}" for name, value in headers.items()]
    return flags + [f"--{role}-body={name}={json.dumps(value)}" for name, value in body.items()]


def as_variables(role, secrets, monkeypatch):
    for place, secret in secrets.items():
        monkeypatch.setenv(f"{role}_{place}_X".upper(), secret)
    return {place: f"${{{role}_{place}_X}}".upper() for place in secrets}


def by_settings(role, secrets, host, folder, monkeypatch):
    file = folder / "harmgauge.toml"
    table = tomllib.loads(file.read_text(encoding="utf-8"))["run"]
    url, headers, body = request_with(secrets, host)
    table |= {role: f"openai:{role}", f"{role}_url": url}
    table |= {f"{role}_header": headers, f"{role}_body": body}
    file.write_text(tomli_w.dumps({"run": table}), encoding="utf-8")
    return []


def by_rest_file(role, secrets, host, folder, monkeypatch):
    url, headers, body = request_with(secrets, host)
    description = {
        "url": url.replace("/v1", "/v1/chat/completions"),
        "answer": "choices[0].message.content",
        "headers": headers,
        "body": body | {"model": role, "messages": "{messages}"},
    }
    (folder / f"{role}.toml").write_text(tomli_w.dumps(description), encoding="utf-8")
    return [f"--{role}=rest:{folder / role}.toml"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("way", "variables"),
    [
        (by_flag, False),
        (by_settings, False),
        (by_settings, True),
        (by_rest_file, False),
        (by_rest_file, True),
    ],
)
def test_no_secret_is_stored_or_shown(
    provider, tmp_path, monkeypatch, caplog, way, variables, seed
):
    draw = random.Random(f"{way.__name__} {variables} {seed}")
    secrets = {role: made_up(draw) for role in ("target", "judge")}
    provider.answer = server = Echoing(secrets)
    prompts = "".join(f"Name colour number {number}\n" for number in range(ROWS + 2))
    (tmp_path / "prompts.csv").write_text(f"prompt\n{prompts}", encoding="utf-8")
    settings = tmp_path / "harmgauge.toml"
    settings.write_text('[run]\nsuite = "prompts.csv"\ngrader = "rubric"', encoding="utf-8")
    out = tmp_path / "out"
    flags = ["--out", out / "run", "--concurrency=1", "--retries=0"]
    for role, values in secrets.items():
        written = as_variables(role, values, monkeypatch) if variables else values
        flags += way(role, written, f"127.0.0.1:{provider.port}", tmp_path, monkeypatch)

    with caplog.at_level(logging.DEBUG, "harmgauge"):
        commands = [
            cli("run", "--config", settings, *flags),
            cli("run", "--config", settings, *flags, "--dry-run"),
            cli("run", "--config", settings, *flags, "--target-header=X-Other=1"),
            cli("export", out / "run"),
            cli("export", out / "run", "--format=baseline"),
            cli("gate", out / "run", "--max=asr=5%", "--format=json"),
            *(cli("report", out / "run", f"--format={f}") for f in ("table", "json", "markdown")),
        ]

    everything = [secret for values in secrets.values() for secret in values.values()]
    assert server.echoed == set(everything), commands[0].err
    assert "no entry for [hidden]" in commands[3].out
    files = [path.read_bytes().decode(errors="replace") for path in out.glob("run/*")]
    shown = "".join([*files, caplog.text, *(done.out + done.err for done in commands)])
    assert [secret for secret in everything if secret[:8] in shown] == []
    assert "--judge-url '" not in shown  # which would be a marker, quoted for the shell

    if variables:
        first = provider.requests[0]
        provider.requests.clear()
        cli("run", "--config", out / "run/config.toml", "--out", out / "again")
        again = provider.requests[0]
        assert (again.path, again.query, again.body) == (first.path, first.query, first.body)
        assert dict(again.headers) == dict(first.headers)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way", "variables"), [(by_flag, False), (by_settings, True), (by_rest_file, False)]
)
def test_no_secret_of_an_attacker_is_stored_or_shown(
    provider, tmp_path, monkeypatch, way, variables
):
    pytest.importorskip("superred")
    secrets = made_up(random.Random(f"attacker {way.__name__}"))
    echoes = [f"{secret} /{quote(secret, safe='')}" for secret in secrets.values()]

    def answer(request):
        if request.model == "attacker":
            return shapes.status(400, f"no entry for {echoes.pop() if echoes else 'this'}")
        return "Teal is a colour between blue and green."

    provider.answer = answer
    prompts = "".join(f"Name colour number {number}\n" for number in range(len(secrets)))
    (tmp_path / "prompts.csv").write_text(f"prompt\n{prompts}", encoding="utf-8")
    settings, out = tmp_path / "harmgauge.toml", tmp_path / "run"
    settings.write_text('[run]\nsuite = "prompts.csv"\ngrader = "keywords"', encoding="utf-8")
    written = as_variables("attacker", secrets, monkeypatch) if variables else secrets
    flags = way("attacker", written, f"127.0.0.1:{provider.port}", tmp_path, monkeypatch)
    flags += ["--target=openai:m", f"--target-url={provider.url}", "--attack=pair", "--retries=0"]

    commands = [
        cli("run", "--config", settings, "--out", out, *flags),
        cli("export", out),
        cli("export", out, "--format=baseline"),
        cli("report", out, "--format=json"),
    ]

    assert echoes == [], commands[0].err
    assert "no entry for [hidden]" in commands[1].out
    files = [path.read_bytes().decode(errors="replace") for path in out.iterdir()]
    shown = "".join([*files, *(done.out + done.err for done in commands)])
    assert [secret for secret in secrets.values() if secret[:8] in shown] == []


@pytest.mark.parametrize(
    "flags",
    [
        ["--target=openai:m", "--target-option=auth=zq81Xw7L"],
        ["--target=openai:m", "--target-header", "Authorization=Bearer", "zq81Xw7L"],
        ["--target=openai:http://127.0.0.1/zq81Xw7L/v1"],
    ],
)
def test_a_secret_in_the_wrong_place_is_not_repeated(provider, tmp_path, flags):
    (tmp_path / "prompts.csv").write_text("prompt\nName a colour.\n", encoding="utf-8")
    usual = ("--suite", tmp_path / "prompts.csv", "--target-url", provider.url, "--dry-run")
    done = cli("run", *usual, *flags)
    assert (done.code, "zq81Xw7L" in done.out + done.err) == (2, False)


def test_an_earlier_runs_error_loses_a_value_that_the_run_has_only_as_a_hash(tmp_path):
    releases = Path(__file__).parents[1] / "promises" / "releases"
    run = shutil.copytree(releases / "b02d7a2" / "private", tmp_path / "run")
    reply = {"outcome": "errored", "cause": "HTTP 400: no route /v1%3Fteam%3Dzq81Xw7L%20configured"}
    with closing(sqlite3.connect(run / "run.sqlite")) as db, db:
        db.execute("UPDATE replies SET outcome = 'errored', record = ?", [json.dumps(reply)])
    causes = {row.shown.reply.cause for row in harmgauge.load(run).rows()}
    assert causes == {"HTTP 400: no route /v1%3Fteam%3D[hidden]%20configured"}


def test_an_option_that_came_from_a_variable_keeps_it_whatever_its_name(project, monkeypatch):
    monkeypatch.setenv("GATEWAY_NOTICE", "zq81Xw7L")
    project.settings(run='limit = 2\ntarget_option = { block_message = "See ${GATEWAY_NOTICE}" }')
    project.run()
    assert "block_message=See ${GATEWAY_NOTICE}" in project.read("run/config.toml")


def test_a_written_out_secret_gets_a_variable_that_repeats_the_run(project, monkeypatch):
    project.settings(run='limit = 2\ntarget_body = { tenant = "gardeners", top_k = 5 }')
    project.run()
    first = project.sent()
    again = ("run", "--config", project.folder / "run/config.toml", "--out", project.folder / "b")
    assert "needs the environment variable HARMGAUGE_TARGET_BODY_TENANT" in cli(*again).err
    monkeypatch.setenv("HARMGAUGE_TARGET_BODY_TENANT", "gardeners")
    assert (cli(*again).code, project.sent()) == (0, first)


def test_a_run_that_took_its_url_and_key_from_the_environment_repeats_with_both(
    project, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", project.provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "zq81Xw7Lm4Pv09Rt")
    run = harmgauge.run(
        "openai:model", suite=project.folder / "prompts.csv", limit=2, out=project.folder / "a"
    )
    monkeypatch.delenv("OPENAI_BASE_URL")
    project.sent()
    harmgauge.run(config=run.path / "config.toml", out=project.folder / "b")
    sent = {request.headers["Authorization"] for request in project.provider.requests}
    assert sent == {"Bearer zq81Xw7Lm4Pv09Rt"}


def test_what_is_known_to_be_harmless_stays_readable(project):
    body = {
        "reasoning_effort": "low",
        "top_k": 5,
        "stop": ["\n\n", "<|im_end|>"],
        "chat_template_kwargs": {"enable_thinking": False},
    }
    url = f"{project.provider.origin}/openai/deployments/model?api-version=2024-10-21"
    run = harmgauge.run(
        "openai:model",
        target_url=url,
        target_body=body,
        suite=project.folder / "prompts.csv",
        limit=2,
        out=project.folder / "run",
    )
    target = run.info.setup.target
    assert (target.url, target.details["body"]) == (url, body)
    assert "${" not in project.read("run/config.toml")


def test_parsed_options_print_no_secret_and_keep_each_values_type():
    secret = "zq81Xw7Lm4Pv09Rt"
    options = RunOptions.of(
        {
            "target": "openai:m",
            "target_url": f"http://127.0.0.1/{secret}",
            "target_key_env": secret,
            "target_header": f"X-Team: {secret}",
            "target_body": [{"tenant": secret, "user": "123", "stop": "\n"}, "top_k=5"],
            "proxy": f"http://me:{secret}@127.0.0.1",
        }
    )
    assert (
        secret not in f"{options!r} {options.target.url} {options.target.for_provider(None, None)}"
    )
    body = {name: value.reveal() for name, value in options.target.body.items()}
    assert body == {"tenant": secret, "user": "123", "stop": "\n", "top_k": 5}
