"""A next step that a report or a gate suggests, and the commands in it."""

from typing import NamedTuple

from harmgauge.results import Results
from harmgauge.text import shell_words


class Step(NamedTuple):
    """A sentence with any commands apart, so that each can stand on a line of its own."""

    text: str
    commands: tuple[str, ...] = ()
    after: str = ""
    keeps_answers: bool = False
    """Whether it leaves the run's answers as they are, which a second check would call reuse."""

    def led_by(self, *words: str) -> "Step":
        """With these before its text."""
        return self._replace(text=" ".join(filter(None, (*words, self.text))))

    def __str__(self) -> str:
        after = f"({self.after})" if self.after and self.commands else self.after
        return " ".join(filter(None, (self.text, " and ".join(self.commands), after)))


def command(*words: object) -> str:
    return shell_words("harmgauge", *words)


def grading_flag(run: Results) -> list[str]:
    """Makes a command read the run through the same grading. Empty for its default."""
    grading = run.info.grading
    if grading and grading != run.using(None).info.grading:
        return ["--grading", grading.name]
    return []
