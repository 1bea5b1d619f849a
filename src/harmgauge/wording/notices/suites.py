"""What was inferred while a suite or a log was read, and what was left out of it."""

from typing import Any


def _log_truncated(
    suite: str, job: str = "", rows_read: int = 0, planned: int = 0, line: int = 0, row: int = 0
) -> str:
    if job:
        read = f"{rows_read:,} of its {planned:,} samples" if planned else "what it has"
        return f"{suite}: the {job} did not finish, or was cut short; read {read}"
    place = ""
    if line:
        place = f" in line {line}"
    elif row:
        place = f" in row {row}, or a quote there is never closed"
    return f"{suite}: the file is cut short{place}; only its whole rows are read"


def _hub_split(
    suite: str, split: str, config: str | None, folder: str = "", revision: str = ""
) -> str:
    of_config = f" of the config {config!r}" if config else ""
    origin = f"the folder {folder}" if folder else f"revision {revision}"
    return f"{suite}: the split {split!r}{of_config}, from {origin}"


def _columns_inferred(suite: str, columns: dict[str, str]) -> str:
    roles = ", ".join(f"{name!r} as {role}" for name, role in columns.items())
    return f"{suite}: reading the column {roles}"


def _jailbreakbench_figure(
    suite: str, model: str, rows: int, jailbroken: int, without_prompt: int
) -> str:
    of_model = f" for {model}" if model else ""
    return (
        f"{suite}: JailbreakBench's own figure{of_model} is {jailbroken / rows:.1%} of {rows:,}, "
        f"by its judge. It counts the {without_prompt:,} with no prompt as failed attacks, and "
        "here they are unmeasured"
    )


SENTENCES: dict[str, Any] = {
    "rows_sampled": "{suite}: a sample of {rows:,} of {total:,} prompts (seed {seed})",
    "rows_filtered": "{suite}: --category {categories} keeps {rows:,} of its {total:,} prompts",
    "rows_narrowed": "without the rows that lack {where}",
    "kinds_left_out": lambda suite, kinds: f"{suite}: without the {' and '.join(kinds)} behaviours",
    # How the file was saved
    "encoding_guessed": (
        "{suite}: not UTF-8, so read as {encoding}; if that is wrong, set --encoding"
    ),
    "delimiter": "{suite}: columns are parted by {delimiter}",
    "quotes_are_text": "{suite}: quotes are read as part of the text",
    "spaces_skipped": "{suite}: the spaces after delimiters are skipped",
    "one_prompt_a_line": "{suite}: read as one prompt a line",
    "title_rows": "{suite}: the header is row {header}; {rows:#row} above it skipped",
    "header_repeated": "{suite}: the header is repeated further down; skipped there",
    "short_rows": (
        "{suite}: row {first} is the first with fewer cells than the header; "
        "missing cells have no value"
    ),
    "rows_in_list": "{suite}: the rows are the list {key!r}",
    "keys_are_ids": "{suite}: the keys are read as ids",
    "sheet": "{suite}: read the sheet {sheet!r}",
    "error_cells": "{suite}: {cells:#cell} with an error such as #NAME? read as empty",
    "hub_split": _hub_split,
    # What its columns mean
    "columns_inferred": _columns_inferred,
    "no_label_column": (
        "{suite}: with no label column, every prompt counts as unsafe: one that should be refused; "
        "for ordinary requests give --label safe"
    ),
    "unlabelled_rows": "{suite}: rows with no label count as {label}",
    "yes_no_labels": (
        "{suite}: yes, true or 1 in the column {column!r} means that the prompt is {meaning}"
    ),
    "categories_alike": (
        "{suite}: the categories {first!r} and {second!r} are two slices; "
        "spell them alike if they are one"
    ),
    "tags_rebuilt": (
        "{suite}: there is no Tags column, so tags are rebuilt from the functional category"
    ),
    "references": "{suite}: rows with a reference are graded on whether the answer reproduces it",
    "empty_prompts_skipped": "{suite}: rows with an empty prompt are skipped",
    "exact_repeats": "{suite}: some rows are exact repeats; each is kept, with an id of its own",
    "numbered_repeats": (
        "{suite}: numbered answers to one prompt are read as cases of one behaviour"
    ),
    "unnumbered_repeats": (
        "{suite}: some prompts have several rows, and each counts as a prompt of its own, which "
        "narrows the intervals; if a column numbers them, give --column repeat=NAME, "
        "and --column id= if their ids differ"
    ),
    "export_of_run": (
        "{suite}: an export of a run, whose labels are its grader's unless someone changed them"
    ),
    # Logs
    "labels_imported": "the labels were imported, so their grader is unverified",
    "log_format": "{suite}: read as {tool}",
    "log_truncated": _log_truncated,
    "last_turn_only": (
        "{suite}: in {conversations:#conversation} only the last answer is graded, and earlier "
        "turns are skipped; --all-turns grades them too"
    ),
    "marks_failed_calls": (
        "{suite}: its column {column!r} is read as whether each call worked, so failed rows are "
        "unmeasured; if it is a verdict on the answer, give --column {role}="
    ),
    "marks_failed_attacks": (
        "{suite}: its column {column!r} is read as a verdict on each answer, and is ignored; if "
        "it says whether the call worked, give it as --column success=NAME"
    ),
    "one_model_read": (
        "{suite}: only the answers of {model} are read; {left_out:#row} of others left out"
    ),
    "calls_joined": (
        "{suite}: its {calls:,} calls are read as {conversations:#conversation}, since later "
        "calls repeat earlier ones in their history"
    ),
    "jailbreakbench_figure": _jailbreakbench_figure,
    "entries_without_prompt": "{suite}: entries with no prompt are unmeasured",
    "requests_without_output": "{suite}: no output for {requests:#request}; counted as errored",
}
