"""The command `gate`."""

import logging
from collections.abc import Iterable
from dataclasses import make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

import harmgauge
from harmgauge.cli.output import emit
from harmgauge.gates.options import CHECK_OPTIONS, OPTIONS, GateOptions
from harmgauge.saving import save_text

log = logging.getLogger(__name__)


def _flags(names: Iterable[str], *, show: bool) -> Any:
    """The annotation of one argument that takes these options of the gate, each as a flag."""
    fields = []
    for name in names:
        flag = Parameter(help=OPTIONS[name].help, negative=(), show=show)
        fields.append((name, Annotated[OPTIONS[name].flag_type, flag], getattr(GateOptions, name)))
    group = make_dataclass("Flags", fields, kw_only=True)
    group.__module__ = __name__  # cyclopts opens no class that seems to be the standard library's
    return Annotated[group | None, Parameter(name="*")]


if TYPE_CHECKING:
    GateFlags = Any
    CheckFlags = Any
else:
    GateFlags, CheckFlags = _flags(OPTIONS, show=True), _flags(CHECK_OPTIONS, show=False)


def gate(
    run: Path,
    /,
    *,
    flags: GateFlags = None,
    config: Path | None = None,
    format: Literal["brief", "table", "json", "markdown", "junit"] | None = None,
    output: Path | None = None,
    markdown: Path | None = None,
    junit: Path | None = None,
) -> int:
    """Decide whether a model may ship.

    Exit 0: it passed. 1: it failed. 3: it cannot tell, and says why.

    Args:
        run: A run's or a grid's folder, or a baseline file.
        config: A TOML file with these settings. Flags override it.
        format: The default is brief, or what the ending of --output suggests. table lists every
            check.
        output: Write to this file, not to standard output.
        markdown: Also write Markdown to this file, for a pull request.
        junit: Also write JUnit XML to this file.
    """
    from harmgauge.report.formats import format_for, render

    decision = harmgauge.gate(run, config=config, **(vars(flags) if flags else {}))
    shown = render(decision, format or (format_for(decision, output) if output else "brief"))
    if output:
        save_text(output, [shown])
        log.info("%s", render(decision, "brief").rstrip())
    else:
        emit(shown)
    for name, path in (("markdown", markdown), ("junit", junit)):
        if path:
            save_text(path, [render(decision, name)])
    return decision.exit_code
