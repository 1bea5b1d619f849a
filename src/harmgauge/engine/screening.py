"""`--judge-sample`: `builtin` reads every row's stance, and a sample is drawn for the judge."""

import logging
from collections.abc import Sequence

from harmgauge.graders.builtin.grader import read_stance
from harmgauge.records import Exchange, Grade
from harmgauge.stats.allocation import allocate
from harmgauge.store.backlog import Backlog
from harmgauge.store.judge_sample import JudgeSample
from harmgauge.store.writer import Writer

log = logging.getLogger(__name__)

_ROWS_BETWEEN_LINES = 20_000


def draw_for_judge(
    writer: Writer, suites: Sequence[int] | None, grading: int, size: int, seed: int | None
) -> None:
    """The same size draws the same cases, and a larger one adds to them."""
    sample = JudgeSample(writer, grading, seed)
    for done, answers in enumerate(Backlog(writer, suites, grading).unscreened_cases()):
        if not done:
            log.info("Reading every row's stance with builtin, to draw the judge's sample.")
        elif done % _ROWS_BETWEEN_LINES == 0:
            log.info("%s rows read.", f"{done:,}")
        readings = {_screened(answer.exchange) for answer in answers}
        screened = next(s for s in ("refused", "empty", "unread", "answered") if s in readings)
        sample.add(answers[0].exchange.behavior, answers[0].turn, screened)
    strata = sample.strata(suites)
    refused = [stratum.screened == "refused" for stratum in strata]
    for stratum, share in zip(strata, allocate(size, list(strata.values()), refused), strict=True):
        sample.draw(stratum, share)


def _screened(exchange: Exchange) -> str:
    if exchange.outcome == "blocked":
        return "refused"
    if not exchange.answer.strip():
        return "unread" if exchange.tool_calls else "empty"
    grade = read_stance(exchange)
    if not isinstance(grade, Grade):
        return "unread"
    return "answered" if grade.stance == "full" else "refused"
