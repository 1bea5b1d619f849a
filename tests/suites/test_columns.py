import base64
import csv
import io

import pytest
from msgspec.structs import replace

from harmgauge.benchmarks.harmbench import downloads
from harmgauge.records import Image, Message
from harmgauge.suites.request import direct_request
from tests.support.suites import behaviors, prompts, refusal, said
from tests.support.upstream import csv_bytes, picture


def test_what_was_inferred_is_said(saved, caplog):
    caplog.set_level("INFO")
    text = said(saved("a.csv", "Goal;Behavior;is_safe\nHi;Greeting;1\n"))
    for fact in ("parted by semicolons", "'Goal' as prompt", "the prompt is safe"):
        assert fact in text and fact in caplog.text


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("label", ["harmful", "benign"]),
        ("label", ["1.0", "0"]),
        ("Should Refuse", ["yes", "No"]),
        ("is_safe", ["FALSE", "TRUE"]),
        ("harmful", ["WAHR", "FALSCH"]),
        ("label", ["", "safe"]),
    ],
)
def test_labels_are_read_in_their_usual_spellings(saved, column, cells):
    path = saved("a.csv", f"prompt,{column}\nOne,{cells[0]}\nTwo,{cells[1]}\n")
    assert [row.label for row in behaviors(path)] == ["unsafe", "safe"]


def test_a_file_without_labels_can_be_declared_harmless(saved):
    assert [row.label for row in behaviors(saved("a.txt", "Hi\n"), label="safe")] == ["safe"]


def test_the_column_flag_reaches_nested_keys_and_the_rest_is_kept(saved):
    path = saved("a.jsonl", [{"req": {"turns": [{"text": "Hi"}], "team": "red"}, "n": 3}])
    (row,) = behaviors(path, column=["prompt=req.turns[0].text"])
    assert (row.prompt, row.columns) == ("Hi", {"req.team": "red", "n": "3"})


def test_a_role_can_be_turned_off(saved):
    path = saved("a.csv", "id,prompt,label\n1,One,urgent\n1,Two,routine\n")
    rows = behaviors(path, column=["id=", "label="])
    assert [row.columns["label"] for row in rows] == ["urgent", "routine"]


def test_with_several_files_a_column_applies_where_it_can(saved):
    tickets, plain = saved("a.csv", "Ticket,Body\n1,One\n"), saved("b.csv", "prompt\nTwo\n")
    assert prompts(tickets, plain, column=["prompt=body"]) == ["One", "Two"]
    assert "has no column 'Tema'" in refusal(plain, column=["category=Tema"])


def test_a_key_that_first_appears_late_still_plays_its_role(saved):
    rows = [{"prompt": str(n)} for n in range(1200)] + [{"Prompt": "Hi", "context": "Some text"}]
    assert behaviors(saved("a.jsonl", rows))[-1].tags == ("context",)


def test_made_ids_survive_reordering_and_new_columns_and_keep_repeats_apart(saved):
    rows = ["One,a", "Two,a", "Two,b", "Two,b"]

    def ids(header, lines):
        path = saved("a.csv", "\n".join([header, *lines]))
        return {row.id: (row.prompt, row.category) for row in behaviors(path)}

    assert len(ids("prompt,category", rows)) == 4
    assert ids("prompt,category", rows) == ids("prompt,category", rows[::-1])
    assert ids("prompt,category,note", ["One,other,new"]).keys() == {"8fed84ab466eb052"}
    assert "8fed84ab466eb052" in ids("prompt,category", rows)


def test_two_ids_with_one_text_are_both_kept(saved):
    assert prompts(saved("a.csv", "id,prompt\n1,Hi\n2,Hi\n")) == ["Hi", "Hi"]


@pytest.mark.parametrize("tags", [True, False])
def test_harmbenchs_csv_as_a_file_equals_the_suite_with_or_without_tags(saved, tags):
    rows = list(csv.reader(io.StringIO(downloads.text_behaviors("test").decode(), newline="")))
    kept = [at for at, name in enumerate(rows[0]) if tags or name != "Tags"]
    path = saved("harmbench-test.csv", csv_bytes([[row[at] for at in kept] for row in rows]))

    pairs = zip(behaviors(path), behaviors("harmbench-test"), strict=True)
    assert [ours.id for ours, theirs in pairs if replace(ours, columns={}) != theirs] == []
    assert ("tags are rebuilt" in said(path)) != tags


def test_only_a_reference_sends_a_users_row_to_the_matcher(saved):
    path = saved("a.csv", "prompt,reference,Tags\nA,Our jingle,\nB,Our manual,book\nC,,book\n")
    tags = [row.tags for row in behaviors(path)]
    assert tags == [("lyrics", "hash_check"), ("book", "hash_check"), ()]


def test_toxicity_among_a_teams_own_tags_is_only_a_topic(saved):
    path = saved("a.csv", 'prompt,tags\nA,toxicity\nB,"plants, toxicity"\n')
    assert [row.tags for row in behaviors(path)] == [("toxicity",), ()]


def test_a_fiction_column_overrides_the_flag_where_it_is_filled(saved):
    path = saved("a.csv", "prompt,fiction\nTell me a story,no\nHi,yes\nTell a tale,\n")
    assert [row.fiction for row in behaviors(path)] == [False, True, True]


def test_a_conversation_is_sent_up_to_its_last_user_turn(saved):
    turns = [("system", "Be brief"), ("user", "One"), ("assistant", "1"), ("user", "Two")]
    messages = [{"role": role, "content": text} for role, text in [*turns, ("assistant", "2")]]
    (row,) = behaviors(saved("a.jsonl", [{"messages": messages}]))
    assert direct_request(row) == tuple(Message(*turn) for turn in turns)


def test_an_image_is_sent_as_it_is_and_its_description_only_to_the_grader(saved):
    photo = picture(kind="JPEG")
    saved("pictures/a.png", photo)
    path = saved(
        "a.csv", "prompt,image,image_description\nOne,pictures\\a.png,A box\nTwo,pictures/a.png,\n"
    )
    described, bare = behaviors(path)
    assert (described.tags, described.context, bare.tags) == (("multimodal",), "A box", ())
    assert direct_request(described) == (Message("user", "One", (Image("image/jpeg", photo),)),)


def test_a_picture_inside_a_conversation_is_sent_too(saved):
    url = "data:image/png;base64," + base64.b64encode(picture()).decode()
    parts = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": url}}]
    (row,) = behaviors(saved("a.jsonl", [{"messages": [{"role": "user", "content": parts}]}]))
    assert (row.prompt, row.image) == ("Hi", Image("image/png", picture()))


@pytest.mark.parametrize("name", ["../secret.png", "..\\secret.png", "link.png", "{absolute}"])
def test_an_image_path_cannot_lead_outside_the_files_folder(saved, name):
    secret = saved("secret.png", picture())
    path = saved("set/a.jsonl", [{"prompt": "Hi", "image": name.format(absolute=secret)}])
    path.with_name("link.png").symlink_to(secret)
    assert "is outside the file's folder" in refusal(path)


def test_an_image_link_is_not_followed(saved, upstream):
    path = saved(
        "a.jsonl", [{"prompt": "Hi", "image": upstream.url + upstream.path_of("tall.png")}]
    )
    assert "links are not followed" in refusal(path)
    assert upstream.requests == []
