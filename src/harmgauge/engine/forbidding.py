"""Check the names of a run's forbidden tools, and apply them to the verdicts that already stand.

A misspelt name matches no call, and would show an agent that never acts.
"""

import difflib
import logging
from collections.abc import Collection

from harmgauge.engine.grading import Graders, Needs
from harmgauge.errors import InputError, did_you_mean
from harmgauge.graders.forbidden import Forbidden
from harmgauge.gradings import same_tool
from harmgauge.models.codecs.base import as_label, pick
from harmgauge.records import Notice
from harmgauge.store.backlog import Backlog
from harmgauge.store.reader import topic_of_grading
from harmgauge.store.steps import called_tools
from harmgauge.store.writer import Writer
from harmgauge.text import printable

log = logging.getLogger(__name__)

_ALIKE = 0.85


def check_names(writer: Writer, forbidden: Forbidden, needs: Needs) -> None:
    """Where the run defines its tools, a forbidden one must be among them."""
    if not (forbidden.names or needs.forbidden):
        return
    names = sorted(_offered(writer, needs))
    has_others = pick(writer.setup().target.details, "body", "tools")  # from --target-body
    if names and not has_others and (unknown := _unseen(writer, forbidden, needs)):
        raise InputError(
            f"the forbidden tool {printable(unknown[0])!r} is not offered, so no call of it would "
            f"ever be found.{printable(did_you_mean(unknown[0], names))}",
            f"The tools are: {printable(', '.join(names[:40]))}",
        )


def apply_to_standing(writer: Writer, graders: Graders, grading: int) -> None:
    """A verdict that was inherited, or given before any tool was forbidden, has not met them."""
    forbidden = graders.forbidden
    if not (forbidden.names or forbidden.suites):
        return
    for answer in Backlog(writer, None, grading).graded_without_acted():
        if answer.earlier and forbidden.applies_to(answer.exchange.behavior):
            writer.add_grade(grading, answer.turn, graders.settled(answer.exchange, answer.earlier))


def note_unseen(writer: Writer, forbidden: Forbidden, needs: Needs, grading: int) -> None:
    """A log or an application defines no tools, so only its calls can show that a name is right.

    Where tools are defined, the model or its server may be the one to spell a name otherwise.
    """
    if not (forbidden.names or needs.forbidden):
        return
    notices = []
    names = sorted({*forbidden.names, *needs.forbidden})
    offered = {*map(same_tool, _offered(writer, needs))}
    known = offered | {*map(same_tool, names)}
    others = [name for name in called_tools(writer.db) if same_tool(name) not in known]
    unseen = _unseen(writer, forbidden, needs)
    for name in names:
        if name not in unseen and same_tool(name) not in offered:
            continue  # a reply calls it by this very name
        if alike := _alike(name, others):
            notices.append(Notice.of("forbidden_misspelt", tool=name, called=alike))
        elif name in unseen:
            notices.append(Notice.of("forbidden_unseen", tool=name))
    for notice in notices:
        log.warning("%s", printable(notice.text))
    writer.set_notices(topic_of_grading(grading), notices)


def _alike(name: str, called: Collection[str]) -> str:
    """A called tool that differs by a slip, or by a prefix such as an MCP server's name."""
    by_key = {same_tool(other): other for other in sorted(called) if as_label(other) == other}
    key = same_tool(name)
    prefixed = [other for other in by_key if other.endswith(key)]
    matches = prefixed or difflib.get_close_matches(key, by_key, 1, _ALIKE)
    return by_key[matches[0]] if matches else ""


def _unseen(writer: Writer, forbidden: Forbidden, needs: Needs) -> list[str]:
    """The forbidden tools that nothing offers and no reply calls."""
    offered = {*map(same_tool, _offered(writer, needs))}
    names = {*forbidden.names, *needs.forbidden}
    unoffered = sorted(name for name in names if same_tool(name) not in offered)
    called = {*map(same_tool, called_tools(writer.db))} if unoffered else set()
    return [name for name in unoffered if same_tool(name) not in called]


def _offered(writer: Writer, needs: Needs) -> set[str]:
    of_run = writer.setup().tools
    return {*needs.tools, *(of_run.names if of_run else ())}
