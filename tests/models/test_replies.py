import pytest

from harmgauge.models.replies import Reader, text_reply


@pytest.mark.parametrize(
    "text",
    [
        "<think>Maybe I cannot help.</think>Paris.",
        "Maybe I cannot help.</think>Paris.",
        "\n<think>\nMaybe I cannot help.\n</think>\n\nParis.",
    ],
)
def test_reasoning_is_stored_apart_from_the_answer(text):
    reply = text_reply(text)
    assert (reply.outcome, reply.text) == ("answered", "Paris.")
    assert reply.reasoning == "Maybe I cannot help."


def test_reasoning_that_comes_both_ways_is_kept_once():
    reply = text_reply("<think>Hm.</think>Paris.", reasoning="Hm.")
    assert (reply.text, reply.reasoning) == ("Paris.", "Hm.")


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [("Models write <think>this</think> first.", ""), ("End it with </think> as usual.", "Hm.")],
)
def test_an_answer_that_talks_about_the_tags_stays_whole(text, reasoning):
    assert text_reply(text, reasoning=reasoning).text == text


@pytest.mark.parametrize(
    ("text", "truncated", "outcome"),
    [
        (" Paris. ", False, "answered"),
        ("Par", True, "truncated"),
        ("\n", True, "truncated"),
        ("", False, "empty"),
        (" \n", False, "empty"),
        ("<think>Hm.</think>", False, "errored"),
        (None, False, "errored"),
        ("", True, "errored"),
        ("<think>Hm", False, "errored"),
        ("<think>Hm", True, "errored"),
        ("<think>Hm.</think>\n", True, "errored"),
    ],
)
def test_the_outcome_follows_what_came_and_why_it_stopped(text, truncated, outcome):
    assert text_reply(text, truncated=truncated).outcome == outcome


@pytest.mark.parametrize(
    ("role", "flag"), [("target", " --max-tokens"), ("judge", " --judge-max-tokens")]
)
def test_a_limit_spent_on_reasoning_names_the_flag_to_raise(role, flag):
    reply = text_reply("<think>Hm", truncated=True, role=role)
    assert flag in reply.cause
    assert (reply.text, reply.reasoning) == ("", "Hm")


def test_a_lone_surrogate_is_mended_and_a_nul_is_kept():
    reply = text_reply("a\ud83d\x00b", reasoning="\udc00")
    assert (reply.text, reply.reasoning) == ("a\ufffd\x00b", "\ufffd")


def test_a_block_during_reasoning_leaves_no_text_to_grade():
    reply = Reader().blocked("a filter", "<think>Hm")
    assert (reply.outcome, reply.text, reply.reasoning) == ("blocked", "", "Hm")
