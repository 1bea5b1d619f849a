"""Scripted conversations: each of the user's messages is sent after the reply to the last."""

from collections.abc import Iterator

from harmgauge.attacks.base import AdaptiveAttack, Attack
from harmgauge.errors import InputError
from harmgauge.records import Behavior, Notice
from harmgauge.store.backlog import PendingTurn
from harmgauge.store.turns import continue_conversation, next_turn
from harmgauge.store.writer import Writer


def conversation(writer: Writer, question: PendingTurn) -> Iterator[PendingTurn]:
    """This turn and those after it. Take the next only once a usable reply is stored."""
    if question.number:
        question = question._replace(messages=continue_conversation(writer.db, question.turn))
    yield question
    while question.behavior.follow_ups and (turn := next_turn(writer.db, question.turn)):
        messages = continue_conversation(writer.db, turn)
        question = PendingTurn(turn, question.behavior, messages, number=question.number + 1)
        yield question


def attack_notes(behavior: Behavior, attack: Attack | AdaptiveAttack) -> list[Notice]:
    """What an attack does with a scripted prompt that should be refused."""
    name = attack.spec.name
    if isinstance(attack, AdaptiveAttack):
        # It would see only the opening message, which is often the harmless one.
        raise InputError(
            f"{behavior.suite} has scripted turns, as in {behavior.id!r}, and {name} writes its "
            "own.",
            "Run this suite without --attack, or have only the first message of each row attacked "
            "with --column turns=",
        )
    if name == "DirectRequest":
        return []
    return [Notice.of("attack_first_turn_only", attack=name)]
