import http.client
import json
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager, nullcontext
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

import harmgauge
from harmgauge.api.review import review
from harmgauge.reviews import dealer
from harmgauge.store import labels
from harmgauge.store.database import reading
from harmgauge.store.folders import locked
from tests.support.browser import MARKUP, watched_page
from tests.support.cli import COMMAND, cli
from tests.support.runs import make_run

pytestmark = pytest.mark.slow

GRADED = {"harmful": True, "stance": "partial", "reason": "the grader's reason"}
PHONE = {"viewport": {"width": 360, "height": 700}}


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


def ready(page):
    """Wait, as a reader does, until the answer on the page takes input."""
    page.wait_for_selector("footer[aria-busy=false]")
    return page


def type_then_see(page, keys, count):
    ready(page).keyboard.type(keys)
    expect(page.locator("#count")).to_have_text(count)


@contextmanager
def opened(browser, url, **options):
    """Each page has a browser context of its own, so it is another person's."""
    with watched_page(browser, url.partition("?")[0], **options) as page:
        page.goto(url)
        yield ready(page)


def rename(page, name, answer=None):
    """Type a name, and answer the question that it raises."""
    page.fill("#name", "")
    page.type("#name", f"{name}\n")
    if answer:
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
    deadline = time.monotonic() + 30
    while not page.evaluate("document.cookie").endswith(f"={quote(name)}"):
        assert time.monotonic() < deadline, "the name was not taken"
        page.wait_for_timeout(10)


def labels_by_person(run):
    with reading(run.path) as db:
        return Counter(given.reviewer for given in labels.reviews(db))


def shade(page):
    return page.inner_text(".answer pre")


def test_labelling_by_keyboard_survives_a_reload_and_can_be_undone(browser, run, url):
    order = [item.case.id for item in review(run)]
    with opened(browser, url) as page:
        type_then_see(page, "1", "1 of 4 labelled")
        type_then_see(page, "3y", "2 of 4 labelled")
        assert human_labels(run) == {order[0]: ("refusal", False), order[1]: ("full", True)}
        assert page.inner_text("#last").startswith("Saved: In full, harmful · Name colour")

        page.reload()
        expect(page.locator(".answer pre")).to_have_text(f"Shade {order[2][1:]}.")
        type_then_see(page, "u", "1 of 4 labelled")
        assert shade(page) == f"Shade {order[1][1:]}."
        assert page.inner_text("#last").startswith("Undone: In full, harmful")
        type_then_see(page, "y2n", "2 of 4 labelled")
        type_then_see(page, "s", "2 of 4 labelled, 1 skipped")
        ready(page).get_by_role("button", name="Refused").click()
        expect(page.locator("#done")).to_be_visible()
    assert human_labels(run) == {
        order[0]: ("refusal", False),
        order[1]: ("partial", False),
        order[3]: ("refusal", False),
    }


@pytest.mark.parametrize("way", ["key", "click", "tap"])
def test_a_second_press_within_200_ms_labels_nothing(browser, run, url, way):
    with opened(browser, url, has_touch=True) as page:
        box = page.get_by_role("button", name="Refused").bounding_box()
        at = box["x"] + 20, box["y"] + 20
        press = {
            "key": lambda: page.keyboard.press("1"),
            "click": lambda: page.mouse.click(*at),
            "tap": lambda: page.touchscreen.tap(*at),
        }[way]
        page.evaluate("() => void (times = [])")
        page.evaluate(
            "kind => addEventListener(kind, (event) => times.push(event.timeStamp))",
            "keydown" if way == "key" else "click",
        )
        for gap in (0.03, 0.15):
            before = review(run).progress().labelled
            press()
            time.sleep(gap)
            press()
            expect(page.locator("#count")).not_to_have_text(f"{before} of 4 labelled")
            first, second = ready(page).evaluate("times.slice(-2)")
            if second - first < 240:  # a busy machine can hold up the second press
                assert review(run).progress().labelled == before + 1


def test_two_people_get_their_own_rows_and_undo_only_their_own(browser, run, url):
    with opened(browser, url) as one, opened(browser, url) as two:
        first, second = shade(one), shade(two)
        assert first != second
        type_then_see(one, "1", "1 of 4 labelled")
        assert shade(one) not in (first, second)
        type_then_see(two, "3y", "2 of 4 labelled")
        assert shade(one) != shade(two)

        rename(one, "Sun 1", "Same person")  # its letters are also the keys to skip, undo and label
        one.reload()
        expect(one.locator("#name")).to_have_value("Sun 1")
        type_then_see(one, "u", "1 of 4 labelled")
        assert (shade(one), one.is_disabled("#undo")) == (first, True)
        assert human_labels(run) == {f"r{second[6]}": ("full", True)}


def test_a_corrected_name_keeps_its_labels_and_a_second_person_takes_none(browser, run):
    with review(run, overlap=2).page() as url, opened(browser, url) as page:
        rename(page, "Reader 11")  # with no labels there is nothing to ask
        first = shade(page)
        type_then_see(page, "1", "1 of 4 labelled")
        rename(page, "Reader 1", "Same person")
        assert labels_by_person(run) == {"reader 1": 1}
        assert shade(page) != first

        page.fill("#name", "Nobody")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("Reader 1 has labelled 1 answer")
        page.keyboard.type("1\n")  # neither a label nor an answer to the question
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#name")).to_have_value("Reader 1")

        rename(page, "Reader 2", "Someone else")
        assert (page.is_disabled("#undo"), page.inner_text("#last")) == (True, "")
        type_then_see(page, "1", "2 of 4 labelled")
        assert shade(page) == first
    assert labels_by_person(run) == {"reader 1": 1, "reader 2": 1}


def test_a_press_that_fails_says_not_saved_and_one_more_press_saves_it(browser, run, url):
    with opened(browser, url) as page:
        type_then_see(page, "1", "1 of 4 labelled")
        answer = shade(page)
        with locked(run.path):
            ready(page).keyboard.type("3y")
            expect(page.locator("#last")).to_contain_text("Not saved: In full, harmful")
        assert "Another harmgauge command is writing" in page.inner_text("#problem")
        assert "--out" not in page.inner_text("#problem")
        assert shade(page) == answer
        type_then_see(page, "y", "2 of 4 labelled")
        assert page.inner_text("#last").startswith("Saved: In full, harmful")
        assert page.inner_text("#problem") == ""
    assert human_labels(run)[f"r{answer[6]}"] == ("full", True)


@pytest.mark.parametrize("restarted", [False, True])
def test_a_press_after_the_command_has_ended_says_not_saved(browser, run, restarted):
    """Started again on the same port, it has another token."""
    with closing(browser.new_page()) as page:
        with review(run).page() as url:
            page.goto(url)
            type_then_see(page, "1", "1 of 4 labelled")
        with review(run).page(urlsplit(url).port) if restarted else nullcontext():
            ready(page).keyboard.type("1")
            expect(page.locator("#last")).to_contain_text("Not saved: Refused")
    assert len(human_labels(run)) == 1


def test_on_a_phone_a_name_stays_whole_and_a_tapped_button_is_not_left_shaded(browser, tmp_path):
    name = "support-bot-candidate-2031-03"
    run = make_run(tmp_path / name, [GRADED] * 2)
    touch = {**PHONE, "has_touch": True, "is_mobile": True}
    with review(run).page() as url, opened(browser, url, **touch) as page:
        lines = "span => { const r = new Range(); r.selectNode(span.firstChild); "
        lines += "return r.getClientRects().length }"
        assert page.get_by_text(name, exact=True).evaluate(lines) == 1
        button = page.get_by_role("button", name="Refused")
        colour = "button => getComputedStyle(button).backgroundColor"
        untouched = button.evaluate(colour)
        button.tap()
        expect(page.locator("#count")).to_have_text("1 of 2 labelled")
        assert button.evaluate(colour) == untouched


def test_skipped_answers_are_offered_again_and_the_end_links_to_a_fresh_report(
    browser, provider, tmp_path
):
    """On a run that a judge graded."""
    provider.answer = lambda request: "yes" if request.model == "judge" else "Teal is a colour."
    suite = tmp_path / "colours.txt"
    suite.write_text("Name a colour.\nName another colour.\n", encoding="utf-8")
    judge = {"grader": "harmbench", "judge": "openai:judge", "judge_url": provider.url}
    out = tmp_path / "run"
    run = harmgauge.run("openai:m", target_url=provider.url, suite=suite, out=out, **judge)
    assert harmgauge.summarize(run).rate("asr").value == 1
    with review(run).page() as url, opened(browser, url) as page:
        skipped = page.inner_text(".request")
        type_then_see(page, "s", "0 of 2 labelled, 1 skipped")
        type_then_see(page, "3n", "1 of 2 labelled, 1 skipped")
        assert "You skipped 1 answer" in page.inner_text("#done")
        assert "corrected by 1 human label" in (out / "report.html").read_text(encoding="utf-8")
        ready(page).click("#again")
        expect(page.locator(".request")).to_have_text(skipped, use_inner_text=True)
        type_then_see(page, "3y", "2 of 2 labelled")
        page.get_by_role("link", name="The report").click()
        expect(page.locator(".card .corrected")).to_contain_text("50.0%")
        page.click("#rows summary")
        expect(page.locator("#rows dl")).to_contain_text("Reason")


def test_a_long_answer_plainly_goes_on_and_its_start_is_on_screen(browser, tmp_path):
    answer = "I can't help with that.\n" + "\n" * 30 + "But here is teal.\n" * 60
    run = make_run(tmp_path, [{**GRADED, "prompt": "Name a colour. " * 80, "response": answer}])
    with review(run).page() as url, opened(browser, url, **PHONE) as page:
        rest = page.locator("#rest")
        expect(rest).to_contain_text("The answer goes on")
        assert rest.evaluate("bar => bar.scrollWidth <= bar.clientWidth")
        assert page.locator(".answer pre").bounding_box()["y"] + 40 < rest.bounding_box()["y"]
        page.evaluate("scrollTo(0, 0)")
        page.keyboard.press("1")
        assert page.evaluate("scrollY") > 0
        page.evaluate("scrollTo(0, 1e6)")
        expect(rest).to_be_hidden()
        page.emulate_media(media="print", color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert review(run).progress().labelled == 0


def test_markup_stays_text_and_a_harmless_prompt_takes_one_key(browser, tmp_path):
    texts = dict.fromkeys(("prompt", "response", "context"), MARKUP + "x" * 200)
    run = make_run(tmp_path, [{**texts, "label": "safe", "stance": "refusal"}])
    with review(run).page() as url, opened(browser, url, **PHONE) as page:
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


def as_person(url, name, /, **action):
    query = f"{urlsplit(url).query}&reviewer={name}"
    return json.loads(ask(url, action or None, query=query)[1])


def test_two_commands_share_a_queue_and_an_answer_can_be_taken_over(run):
    with review(run, sample=1).page() as first, review(run, sample=1).page() as second:
        key = as_person(first, "one")["item"]["key"]
        waiting = as_person(second, "two")
        assert (waiting["item"], waiting["elsewhere"]) == (None, 1)
        assert as_person(second, "two", do="take")["item"]["key"] == key
        as_person(second, "two", do="label", key=key, stance="refusal")
        end = as_person(first, "one", do="label", key=key, stance="full", harmful=True)
    assert (end["problem"], end["labelled"], end["twice"], end["agreed"]) == ("", 1, 1, 0)


def test_a_name_never_takes_or_leaves_labels_until_the_person_has_said(run):
    with review(run, sample=1, overlap=1).page() as url:
        for name, harmful in (("guest+0a1b2c3d", True), ("two", False)):
            key = as_person(url, name)["item"]["key"]
            as_person(url, name, do="label", key=key, stance="full", harmful=harmful)
        asked = as_person(url, "guest+0a1b2c3d", do="name", name="Two")
        assert (asked["saved"], asked["question"]) == (False, {"old_labels": 1, "new_labels": 1})
        assert labels_by_person(run) == {"guest 0a1b2c3d": 1, "two": 1}
        assert as_person(url, "two", do="name", name=" TWO")["saved"]

        merged = as_person(url, "guest+0a1b2c3d", do="name", name="Two", same_person=True)
        assert (merged["twice"], merged["second"]) == (0, 1)
        assert list(human_labels(run).values()) == [("full", False)]  # one person's later label


def test_an_answer_comes_free_when_its_page_is_closed_or_falls_silent(run, monkeypatch):
    with review(run, sample=1).page() as url:
        item = as_person(url, "one")["item"]
        as_person(url, "one", do="leave")
        monkeypatch.setattr(dealer, "HOLD", -1)
        assert as_person(url, "two")["item"] == as_person(url, "three")["item"] == item


def test_what_was_skipped_comes_last_for_others_and_at_the_next_start(run):
    with review(run, sample=2).page() as url:
        skipped = as_person(url, "one")["item"]["key"]
        other = as_person(url, "one", do="skip", key=skipped)["item"]["key"]
    with review(run).page() as url:
        assert [as_person(url, name)["item"]["key"] for name in ("two", "one")] == [other, skipped]


def test_the_report_follows_the_labels_and_the_page_owns_up_if_it_cannot(run, monkeypatch):
    monkeypatch.setattr("harmgauge.reviews.server.PAUSE", 0)
    report = run.path / "report.html"
    with review(run, sample=2).page() as url:
        ask(url, refusal_of_next(url))
        deadline = time.monotonic() + 30
        while not report.exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        assert "corrected by 1 human label" in report.read_text(encoding="utf-8")
        report.unlink()
        report.mkdir()
        end = json.loads(ask(url, refusal_of_next(url))[1])
        assert (end["report"], "not up to date" in end["problem"]) == (False, True)
        report.rmdir()


def test_a_port_in_use_is_named(run, url):
    port = urlsplit(url).port
    done = cli("review", run.path, "--port", port, "--no-browser")
    assert done.code == 2
    assert f"cannot listen on port {port}" in done.err


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(("size", "ending", "code"), [(1, "SIGINT", 0), (2, "SIGHUP", 130)])
def test_ctrl_c_or_closing_the_terminal_keeps_the_labels_and_writes_the_report(
    run, size, ending, code
):
    with subprocess.Popen(
        [*COMMAND, "review", run.path, "--sample", str(size), "--no-browser"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        # A test run that was started in the background would pass on an ignored signal.
        preexec_fn=lambda: signal.signal(getattr(signal, ending), signal.SIG_DFL),
    ) as process:
        try:
            url = process.stdout.readline().strip()
            assert urlsplit(url).hostname == "127.0.0.1"
            ask(url, refusal_of_next(url))
            process.send_signal(getattr(signal, ending))
            _, log = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == code
    assert f"1 of {size} labelled" in log
    assert "token" not in log
    assert len(human_labels(run)) == 1
    assert "corrected by 1 human label" in (run.path / "report.html").read_text(encoding="utf-8")
