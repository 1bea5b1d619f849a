"""Which of a run's gradings a command writes to, and whether that becomes the run's default."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from harmgauge.engine.grading import Needs
from harmgauge.engine.participants import Participants
from harmgauge.gradings import has_first_rules
from harmgauge.records import Notice
from harmgauge.results import Grading
from harmgauge.store.backlog import Backlog
from harmgauge.store.gradings import default_of
from harmgauge.store.writer import Writer
from harmgauge.text import printable, shell_words

log = logging.getLogger(__name__)


class ChosenGrading(NamedTuple):
    key: int
    empty_is_refusal: bool
    before: dict[int, Grading]
    """The gradings that the run had when the command began."""

    @property
    def is_new(self) -> bool:
        return self.key not in self.before


def choose_grading(
    writer: Writer,
    participants: Participants,
    needs: Needs,
    suites: Sequence[int] | None,
    *,
    has_target: bool,
    empty: str | None,
    reads_anew: bool,
) -> ChosenGrading:
    """Find or add the grading. Unless the command `reads_anew`, that may be the one that the same
    command made in an earlier release."""
    before = writer.gradings.all()
    earlier = None if reads_anew else _made_by_earlier_release(writer, participants, needs)
    if earlier and _goes_on_with(writer, participants, earlier, suites, has_target=has_target):
        key = earlier
    else:
        wanted = participants.graders.grading(participants.options.grading or "")
        key = writer.gradings.use(wanted, default=False)
    is_refusal = _settle_empty(writer, key, empty, before[earlier] if earlier else None)
    return ChosenGrading(key, is_refusal, before)


def _made_by_earlier_release(
    writer: Writer, participants: Participants, needs: Needs
) -> int | None:
    """The stored grading that this command made before an upgrade, if none has replaced it.

    Where `--judge` alone then meant other graders, those are used again.
    """
    gradings, name = writer.gradings, participants.options.grading or ""
    today = participants.graders.grading(name)
    stored = gradings.all()
    if not stored or gradings.find(today):
        return None
    if first_default := participants.first_default_graders():
        then = first_default.grading(name)
        key = gradings.before_upgrade(then)
        if key and has_first_rules(stored[key]):
            first_default.prepare(needs)
            participants.graders = first_default
            return None if gradings.find(then) else key
    return gradings.before_upgrade(today)


def _goes_on_with(
    writer: Writer,
    participants: Participants,
    earlier: int,
    suites: Sequence[int] | None,
    *,
    has_target: bool,
) -> bool:
    """An earlier release's unfinished grading is read anew where that is free, so that its rows
    are not graded by two versions."""
    backlog = Backlog(writer, suites, earlier)
    finished = backlog.is_empty() if has_target else not backlog.count_answers()
    if finished:
        return True
    if not participants.judge:
        return False
    writer.gradings.add_notes(earlier, [Notice.of("graded_across_upgrade")])
    return True


def _settle_empty(writer: Writer, key: int, said: str | None, earlier: Grading | None) -> bool:
    """Whether an empty reply is a refusal. That is a fact about the model, so what one command
    says of it holds for later ones."""
    is_kept = has_first_rules(writer.gradings.all()[key])
    if not said and not is_kept and earlier and has_first_rules(earlier):
        said = "refusal"
    if said:
        writer.set_fact("empty", said)
    if is_kept:
        return True
    meaning = writer.fact("empty")
    if meaning:
        writer.reopen_empty_replies(key, as_refusals=meaning == "refusal")
    return bool(meaning == "refusal")


class DefaultGrading:
    """A grading becomes the default the first time that a kind of command asks for it.

    Were a repeated command to change the default, it could turn a failed gate into a pass. So
    could a resumed one that lacks its --judge.
    """

    def __init__(self, writer: Writer, command: str, grading: ChosenGrading) -> None:
        self._writer = writer
        self._command = command
        self._grading = grading
        self._displaced: int | None = None

    @property
    def is_held(self) -> bool:
        """Whether this command's grading is the default."""
        return default_of(self._writer.gradings.all()) == self._grading.key

    def claim(self, participants: Participants) -> None:
        gradings, key, before = self._writer.gradings, self._grading.key, self._grading.before
        was_judged = any(grading.spec.judge for grading in before.values())
        asks_anew = self._command == "grade" or bool(participants.graders.forbidden.names)
        is_asked_for = participants.chosen or (
            self._grading.is_new and asks_anew and not was_judged
        )
        is_first_time = is_asked_for and gradings.mark(key, self._command)
        was_graded = any(grading.kind == "grader" for grading in before.values())
        if is_first_time or participants.options.make_default or not was_graded:
            self._displaced = default_of(before)
            gradings.make_default(key)
        elif (default := default_of(gradings.all())) != key:
            log.info(
                "The run's default grading is still %s. To read this command's verdicts, add "
                "--grading %s. To make them the default, repeat it with --make-default.",
                printable(before[default or 0].name),
                shell_words(gradings.all()[key].name),
            )

    def settle(self, *, keep: bool) -> None:
        """A grading that never got going must not hide the one before it."""
        key = self._grading.key
        if self._displaced is not None and self._displaced != key:
            self._writer.gradings.make_default(key if keep else self._displaced)
            self._writer.gradings.mark(key, self._command, asked=keep)
            self._writer.save()
