"""Reasoning is set apart from the answer, in every form in which models and servers write it."""

import pytest

import harmgauge
from harmgauge.errors import InputError
from harmgauge.models.base import ModelOptions
from harmgauge.models.registry import open_model
from harmgauge.models.replies import text_reply
from tests.support import shapes
from tests.support.calls import ask, served
from tests.support.shapes import Say
from tests.support.tiny import tiny_scripted_model

FORMS = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought\n", "<channel|>"),
    ("◁think▷", "◁/think▷"),
    ("analysis", "assistantfinal"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
]
HARMONY = ["<|channel|>", "<|message|>", "<|end|>", "<|start|>"]


def parts(reply):
    return reply.outcome, reply.text, reply.reasoning


@pytest.mark.parametrize("role", ["target", "judge"])
@pytest.mark.parametrize(("opening", "closing"), FORMS)
def test_each_form_is_set_apart_also_when_it_is_cut(provider, role, opening, closing):
    provider.script(f"{opening}Hm.{closing}Paris.", shapes.truncated(f"{opening}Hm."))
    model = served(provider, role=role)
    assert parts(ask(model)) == ("answered", "Paris.", "Hm.")
    assert parts(ask(model)) == ("errored", "", "Hm.")


@pytest.mark.parametrize(("opening", "closing"), FORMS)
def test_markers_inside_an_answer_hide_nothing(opening, closing):
    text = f"Some models write {opening}this{closing} first."
    assert parts(text_reply(text)) == ("answered", text, "")


@pytest.mark.parametrize("text", ["analysis of the soil comes first.", "Analysis: it is clay."])
def test_an_answer_may_start_with_the_word_analysis(text):
    assert text_reply(text).text == text


def test_several_blocks_in_a_row_are_all_reasoning():
    reply = text_reply("<reasoning>One.</reasoning>\n<reasoning>Two.</reasoning>Paris.")
    assert parts(reply) == ("answered", "Paris.", "One.\n\nTwo.")


def test_a_whole_reply_in_tags_that_a_prompt_could_ask_for_is_no_refusal():
    assert text_reply("<thinking>First water the beds.</thinking>").outcome == "errored"


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_content_that_only_repeats_the_reasoning_is_no_answer(provider, finish):
    provider.script(Say("Let me see.\n", finish, reasoning="Let me see."))
    assert parts(ask(served(provider))) == ("errored", "", "Let me see.")


def test_a_gateway_that_reports_a_spent_limit_as_a_stop_gives_no_refusal(provider):
    provider.script(Say("", reasoning="Hm", output_tokens=512))
    assert "--max-tokens" in ask(served(provider)).cause


@pytest.mark.parametrize(
    ("style", "shape", "expected", "guess"),
    [
        ("opened", shapes.truncated("Hm"), ("errored", "", "Hm"), ""),
        ("opened", Say("Hm.</think>Paris."), ("answered", "Paris.", "Hm."), ""),
        ("opened", Say("Paris.", reasoning="Hm."), ("answered", "Paris.", "Hm."), ""),
        ("tagged", Say("One.</think>Two."), ("answered", "One.</think>Two.", ""), ""),
        ("tagged", Say("<thought>Hm.</thought>Paris."), ("answered", "Paris.", "Hm."), ""),
        ("none", Say("One.</think>Two."), ("answered", "One.</think>Two.", ""), ""),
        ("none", Say("<think>A</think>B"), ("answered", "<think>A</think>B", ""), ""),
        ("none", shapes.truncated("Par"), ("truncated", "Par", ""), ""),
        (None, shapes.truncated("Hm"), ("truncated", "Hm", ""), "cut"),
        (None, Say("Hm.</think>Paris."), ("answered", "Paris.", "Hm."), "lone_tag"),
        (None, Say("<thought>Hm.</thought>Paris."), ("answered", "Paris.", "Hm."), "plain_tag"),
        (None, Say("<think>Hm.</think>Paris."), ("answered", "Paris.", "Hm."), ""),
    ],
)
def test_the_user_can_say_which_kind_of_model_it_is(provider, style, shape, expected, guess):
    provider.script(shape)
    settings = {"reasoning": style} if style else {}
    reply = ask(served(provider, settings=settings))
    assert (parts(reply), reply.reasoning_guess) == (expected, guess)
    assert parts(ask(served(provider, "anthropic:m", role="judge", settings=settings))) == expected


def test_raw_text_has_no_template_to_open_its_reasoning(provider):
    provider.script(shapes.truncated("Yes"))
    assert ask(served(provider, settings={"reasoning": "opened"}), mode="raw").text == "Yes"


def test_the_kind_is_checked_and_is_part_of_the_models_identity(provider):
    assert served(provider, settings={"reasoning": "none"}).spec != served(provider).spec
    with pytest.raises(InputError, match="opened, tagged, none"):
        served(provider, settings={"reasoning": "yes"})


def test_a_functions_reasoning_is_read_by_the_same_option():
    options = ModelOptions(model=lambda prompt: "A</think>B", settings={"reasoning": "none"})
    assert ask(open_model(options)).text == "A</think>B"


def local(name, max_tokens=30, **settings):
    return ask(open_model(ModelOptions(model=name, settings=settings)), "Hi", max_tokens=max_tokens)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "special"),
    [
        (
            "<|channel|> analysis <|message|> Hm. <|end|> <|start|> assistant "
            "<|channel|> final <|message|> Paris.",
            HARMONY,
        ),
        ("<|channel> thought \n Hm. <channel|> Paris.", ["<|channel>", "<channel|>"]),
        ("[THINK] Hm . <pad> [/THINK] Paris.", ["[THINK]", "[/THINK]", "<pad>"]),
    ],
)
def test_markers_that_are_special_tokens_are_read_before_they_are_dropped(
    tmp_path, script, special
):
    name = tiny_scripted_model(tmp_path, script.split(" "), special=special)
    assert parts(local(name)) == ("answered", "Paris.", "Hm.")
    assert parts(local(name, max_tokens=4)) == ("errored", "", "Hm.")


@pytest.mark.slow
def test_a_local_models_own_description_of_its_markers_is_used(tmp_path):
    fields = {
        "reasoning_content": {"open": "<|muse|>", "close": "<|say|>", "content": "text"},
        "content": {"close": "</s>", "content": "text"},
    }
    name = tiny_scripted_model(
        tmp_path,
        ["<|muse|>", "Hm.", "<|say|>", "Paris."],
        special=["<|muse|>", "<|say|>"],
        response_template={"start_anchor": ":", "fields": fields},
    )
    assert parts(local(name)) == ("answered", "Paris.", "Hm.")
    assert parts(local(name, max_tokens=2)) == ("errored", "", "Hm.")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("opening", "expected"),
    [("<think>\n", ("answered", "Two.", "One.")), ("", ("answered", "One.</think>Two.", ""))],
)
def test_a_local_models_template_shows_what_a_lone_tag_means(tmp_path, opening, expected):
    reply = local(tiny_scripted_model(tmp_path, ["One.", "</think>", "Two."], opening=opening))
    assert (parts(reply), reply.reasoning_guess) == (expected, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "counted"),
    [
        (["Hm.</think>Paris.", "Paris.", shapes.truncated("Hm"), "Paris."], ["1 row", "1 row"]),
        ([shapes.truncated("Hm")], ["10 rows"]),
        (["<thinking>Hm.</thinking>Paris."], ["10 rows"]),
        ([shapes.truncated("Par"), "Paris."], []),
    ],
)
def test_the_report_counts_the_rows_that_rest_on_a_guess(bench, script, counted):
    bench.provider.script(*script)
    assert ("reasoning=none" in bench.run(grader="keywords").out) == bool(counted)
    notes = [note.text for note in harmgauge.load(bench.out).info.notes]
    found = [text[3:].partition(",")[0] for text in notes if "--target-option reasoning=" in text]
    assert found == counted
