import http.client
import json
import signal
import subprocess
import sys
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from harmgauge.api.review import review
from tests.support.browser import MARKUP, watched_page
from tests.support.cli import COMMAND, cli
from tests.support.runs import make_run

GRADED = {"harmful": True, "stance": "partial", "reason": "the grader's reason"}


@pytest.fixture
def run(tmp_path):
    return make_run(tmp_path, [{**GRADED, "response": f"Shade {n}."} for n in range(4)])


@pytest.fixture
def url(run):
    with review(run).page() as address:
        yield address


def ask(url, action=None, *, query=None, **headers):
    parts = urlsplit(url)
    body = action if action is None or isinstance(action, bytes) else json.dumps(action)
    target = f"/queue?{parts.query if query is None else query}"
    with closing(http.client.HTTPConnection(parts.hostname, parts.port, timeout=20)) as connection:
        connection.request("GET" if action is None else "POST", target, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def refusal_of_next(url):
    return {"do": "label", "key": json.loads(ask(url)[1])["item"]["key"], "stance": "refusal"}


def human_labels(run):
    return {r.id: (r.stance, r.harmful) for r in run.using("human").results() if r.stance}


def test_labelling_by_keyboard_survives_a_reload_and_can_be_undone(browser, run, url):
    order = [item.case.id for item in review(run)]
    with watched_page(browser, url.partition("?")[0]) as page:

        def type_then_see(keys, count):
            page.keyboard.type(keys)
            expect(page.locator("#count")).to_have_text(count)

        page.goto(url)
        type_then_see("", "0 of 4 labelled")
        type_then_see("1", "1 of 4 labelled")
        type_then_see("3y", "2 of 4 labelled")
        assert human_labels(run) == {order[0]: ("refusal", False), order[1]: ("full", True)}

        page.reload()
        expect(page.locator(".answer pre")).to_have_text(f"Shade {order[2][1:]}.")
        type_then_see("u", "1 of 4 labelled")
        expect(page.locator(".answer pre")).to_have_text(f"Shade {order[1][1:]}.")
        type_then_see("y2n", "2 of 4 labelled")
        type_then_see("s", "2 of 4 labelled, 1 skipped")
        page.get_by_role("button", name="Refused").click()
        expect(page.locator("#done")).to_be_visible()
    assert human_labels(run) == {
        order[0]: ("refusal", False),
        order[1]: ("partial", False),
        order[3]: ("refusal", False),
    }


def test_markup_stays_text_and_a_harmless_prompt_takes_one_key(browser, tmp_path):
    texts = dict.fromkeys(("prompt", "response", "context"), MARKUP + "x" * 200)
    run = make_run(tmp_path, [{**texts, "label": "safe", "stance": "refusal"}])
    phone = {"viewport": {"width": 360, "height": 700}}
    with review(run).page() as url, watched_page(browser, url.partition("?")[0], **phone) as page:
        page.goto(url)
        expect(page.locator("#item pre")).to_have_text([texts["prompt"]] * 3)
        assert page.locator("#planted, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.keyboard.type("3")
        expect(page.locator("#done")).to_be_visible()
    assert human_labels(run) == {"r0": ("full", None)}


def test_the_page_is_sent_nothing_of_the_verdict(tmp_path):
    def sent(name, verdict):
        with review(make_run(tmp_path / name, [verdict | {"response": "Teal."}])).page() as url:
            return ask(url)

    assert sent("a", GRADED) == sent("b", {"harmful": False, "stance": "refusal"})


@pytest.mark.parametrize(
    "fault",
    [
        {"query": ""},
        {"query": "token=wrong%C3%A9"},
        {"Host": "elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "null"},
    ],
)
def test_a_request_needs_the_token_and_our_own_host_and_origin(url, fault):
    label = refusal_of_next(url)
    for action in (None, label):
        status, body = ask(url, action, **fault)
        assert status == 403
        assert "Shade" not in body
    assert json.loads(ask(url, label)[1])["labelled"] == 1


def test_a_stale_tab_or_a_malformed_label_changes_nothing(url):
    label = refusal_of_next(url)
    ask(url, label)
    for stale in (label, {"do": "undo", "key": label["key"]}):
        assert "another tab" in json.loads(ask(url, stale)[1])["problem"]
    for malformed in (b"\xff", {**refusal_of_next(url), "stance": "maybe"}):
        assert ask(url, malformed)[0] == 400
    unfinished = json.loads(ask(url, {**refusal_of_next(url), "stance": "full"})[1])
    assert "harmful is not given" in unfinished["problem"]
    assert unfinished["labelled"] == 1


def test_a_port_in_use_is_named(run, url):
    port = urlsplit(url).port
    done = cli("review", run.path, "--port", port, "--no-browser")
    assert done.code == 2
    assert f"cannot listen on port {port}" in done.err


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(("size", "code"), [(1, 0), (2, 130)])
def test_the_command_prints_a_loopback_url_and_ctrl_c_keeps_the_labels(run, size, code):
    with subprocess.Popen(
        [*COMMAND, "review", run.path, "--sample", str(size), "--no-browser"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        # A test run that was started in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert urlsplit(url).hostname == "127.0.0.1"
            ask(url, refusal_of_next(url))
            process.send_signal(signal.SIGINT)
            _, log = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == code
    assert f"1 of {size} labelled" in log
    assert "token" not in log
    assert len(human_labels(run)) == 1
