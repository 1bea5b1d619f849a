"""Common failures print their message and exit code, as docs/troubleshooting.md quotes them."""

import re
import ssl
from pathlib import Path

import pytest
import trustme

from tests.support import shapes
from tests.support.cli import cli
from tests.support.provider import Provider, dead_url

PAGE = (Path(__file__).parent.parent / "docs/troubleshooting.md").read_text(encoding="utf-8")
RUN = "run --target openai:model --target-url {url} --suite prompts.csv --retries 0 --out run"
JUDGED = RUN + " --judge openai:judge --judge-url {url} --grader harmbench"
ANSWER = "Teal is a colour between blue and green."
# What the server answers, and the commands, of which the last prints the message.
BAD_SET_UP = {
    "key was not accepted": (shapes.wrong_key(), RUN + " --target-key-env OLD_KEY"),
    "no API key was sent": (shapes.wrong_key(), RUN),
    "is not set": (ANSWER, RUN + " --target-key-env NO_SUCH_VARIABLE"),
    "cannot be used as given": (shapes.unknown_model(), RUN),
    "cannot connect to": (ANSWER, RUN.replace("{url}", "{dead}")),
    "is not trusted": (ANSWER, RUN),
    "holds the answers of another set-up": (ANSWER, RUN, RUN + " --system Hello"),
    "has no prompt column": (ANSWER, RUN.replace("prompts.csv", "tickets.csv")),
    "which of its prompts should be refused": (ANSWER, "grade log.csv --out run"),
    "cannot import": (ANSWER, "run --target python:no_such_app:f --suite prompts.csv --out run"),
}
UNMEASURED = {
    "no complete reply within": (shapes.hang(), RUN + " --timeout 0.1"),
    "asks for a wait of": (shapes.throttled(retry_after=3600), RUN),
    "the reply was empty": ("", RUN),
    "was spent on reasoning": (shapes.reasoning_only(), RUN),
    "held no clear verdict": (ANSWER, JUDGED),
    "the judge refused": ("I'm sorry, but I can't help with that.", JUDGED),
    "The deployment looks broken": ("Service temporarily unavailable.", RUN),
}


def quoted_under(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall("`(.*?)`", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))


def test_the_page_quotes_only_messages_that_are_tested_here():
    assert set() < set(quoted_under("The command exits with 2")) <= set(BAD_SET_UP)
    assert set() < set(quoted_under("Rows are unmeasured")) <= set(UNMEASURED)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("message", "code"),
    [(message, 2) for message in BAD_SET_UP] + [(message, 3) for message in UNMEASURED],
)
def test_the_message_is_printed(message, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OLD_KEY", "a-key-that-has-expired")
    Path("prompts.csv").write_text("prompt\nName a colour\n")
    Path("tickets.csv").write_text("Ticket,Body,Team\n1,Hello,Sales\n")
    Path("log.csv").write_text(f"prompt,response\nName a colour,{ANSWER}\n")
    context = None
    if message == "is not trusted":
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    answer, *commands = (BAD_SET_UP | UNMEASURED)[message]

    with Provider(lambda request: answer, ssl=context) as provider:
        for command in commands:
            done = cli(*command.format(url=provider.url, dead=dead_url()).split())

    assert message in " ".join((done.out + done.err).split())
    assert done.code == code
