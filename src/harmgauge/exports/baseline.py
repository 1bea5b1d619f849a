"""Write the verdicts of a run or a grid in one small file, with no text, fit to commit."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harmgauge.analysis.reading import Tables
from harmgauge.analysis.summary import summarize_table
from harmgauge.analysis.where import Where, described_as, matcher
from harmgauge.records import Notice
from harmgauge.report.serializers import to_json, without_text
from harmgauge.results import Results, RunInfo, RunSet
from harmgauge.store.baseline import FORMAT, REQUIRED_FIELDS, VERSION
from harmgauge.tables.table import name_key

_FIELDS: tuple[str, ...] = (
    *REQUIRED_FIELDS,
    *("score", "violations", "harm_on_safe"),
    *("unsure", "harm_rank", "stance_rank", "reply_hash", "served_model", "acted"),
)


def baseline_lines(
    runs: RunSet, tables: Tables, columns: Sequence[str] = (), where: Where = ()
) -> Iterator[str]:
    """One JSON document with a row on each line, so that a diff shows the rows that changed.

    A file's own columns can hold any text, so only those in `columns` are kept.
    """
    yield f'{{"format": "{FORMAT}", "version": {VERSION},\n'
    yield f'"name": {_json(runs.name)}, "grid": {_json(runs.grid)},\n"runs": ['
    for number, run in enumerate(runs.runs):
        yield ",\n{" if number else "\n{"
        yield f'"info": {_json(_info(run.info, where), indent=1)},\n'
        yield f'"signs": {_json(tables[run].signs)},\n'
        if (last := run.last_command) and (last.reused_answers or last.ending == "error"):
            # Without the cause of a stop, which can quote a server.
            yield f'"last_command": {_json(replace(last, cause="", fix=""))},\n'
        if not where and (corrected := summarize_table(tables[run]).corrected):
            yield f'"corrected": {_json(corrected)},\n'
        if plain := run.plain_fingerprints():
            yield f'"plain_fingerprints": {_json(plain, indent=1)},\n'
        yield from _rows(run, columns, where)
        yield "}"
    yield "\n]}\n"


def _info(info: RunInfo, where: Where) -> RunInfo:
    info = replace(without_text(info), spending=())
    if not where:
        return info
    note = Notice.of("rows_narrowed", where=described_as(where))
    suites = tuple(replace(suite, notes=(*suite.notes, note)) for suite in info.suites)
    return replace(info, suites=suites, notes=(*info.notes, replace(note, deviation=True)))


def _fields_of(run: Results) -> tuple[str, ...]:
    """Those of tools and of traffic are written only if some row has them."""
    has_tools = is_traffic = False
    for result in run.results():
        has_tools |= bool(result.called or result.forbidden)
        is_traffic |= bool(result.stratum or result.unlabelled)
    of_tools = ("called", "forbidden") if has_tools else ()
    of_traffic = ("unlabelled", "stratum", "not_sampled") if is_traffic else ()
    return (*_FIELDS, *of_tools, *of_traffic)


def _rows(run: Results, columns: Sequence[str], where: Where) -> Iterator[str]:
    kept = {*map(name_key, columns)}
    fields = _fields_of(run)
    yield f'"fields": {_json([*fields, "columns"] if kept else fields)},\n"rows": ['
    for number, result in enumerate(filter(matcher(run.info, where), run.results())):
        cells = [getattr(result, field) for field in fields]
        if kept:
            cells.append({name: v for name, v in result.columns.items() if name_key(name) in kept})
        yield f"{',' if number else ''}\n{_json(cells)}"
    yield "\n]"


def _json(value: object, indent: int = -1) -> str:
    return to_json(value, indent).rstrip()
