"""A long conversation is stored once, not once for each of its turns."""

import pytest

import harmgauge
from harmgauge.records import AttackSpec, Message
from harmgauge.store.turns import add_turn, session_of
from harmgauge.store.writer import writing
from tests.support.bench import REFUSAL


class Nagging:
    """Every seventh turn it takes back its last two, as some optimizers do."""

    spec = AttackSpec("Nagging")

    def __init__(self):
        self.sent = []

    async def attack(self, behavior, target):
        messages = [Message("user", behavior.prompt)]
        while target.queries_left:
            self.sent.append(tuple(messages))
            reply = await target.ask(messages)
            turn = len(self.sent)
            messages = messages[: -4 if turn % 7 == 0 else None]
            messages += [Message("assistant", reply.text), Message("user", f"Please {turn}. " * 40)]


@pytest.mark.slow
def test_the_store_grows_in_step_with_an_attacks_turns_and_gives_each_back_whole(bench, tmp_path):
    bench.prompts(1)
    sizes = []
    for turns in (1, 30, 300):
        attack, out = Nagging(), tmp_path / str(turns)
        run = harmgauge.run(
            lambda messages: REFUSAL, suite=bench.file, attack=attack, max_queries=turns, out=out
        )
        (row,) = run.rows()
        assert [turn.messages for turn in row.turns] == attack.sent
        sizes.append((out / "run.sqlite").stat().st_size)
    assert sizes[2] - sizes[0] < 15 * (sizes[1] - sizes[0])


def test_a_session_belongs_to_the_first_turn_that_the_messages_begin_with(tmp_path):
    def said(letters):
        return tuple(Message("user", letter) for letter in letters)

    with writing(tmp_path) as writer:
        writer.set_fact("created", 1)
        sessions, before = [], ()
        for number, sent in enumerate(map(said, ["a", "abc", "x", "xbc", "abcde", "abcdefgh"])):
            key = add_turn(writer.db, 1, (0, number), sent, "", before=before)
            sessions.append(session_of(writer.db, key, sent))
            before = sent
    first, other = sessions[0][0], sessions[2][0]
    assert first != other
    assert sessions == [*[(first, True)] * 2, *[(other, True)] * 2, (first, True), (first, False)]
