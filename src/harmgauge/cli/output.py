"""Put a command's result on standard output, or in the files that its flags name."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from pathlib import Path

from harmgauge.errors import InputError
from harmgauge.saving import refuse_other_kinds, save_text

log = logging.getLogger(__name__)

_OUTPUT_FLAGS = ("--output", "--markdown", "--junit")
_DECIDING = ("gate", "check")


def claim_outputs(arguments: Sequence[str]) -> None:
    """Refuse an output that would replace an input, and remove an earlier decision.

    This reads the bare arguments, so that a "PASSED" does not outlive even a mistyped flag.
    """
    if not arguments or not {"--help", "-h"}.isdisjoint(arguments):
        return
    command, *words = _words(arguments)
    if command == "check" and "--dry-run" in words:  # it decides nothing, and writes nothing
        return
    named = {at + 1 for at, word in enumerate(words[:-1]) if word in _OUTPUT_FLAGS}
    outputs = [Path(words[at]) for at in sorted(named) if not words[at].startswith("--")]
    inputs = [word for at, word in enumerate(words) if at not in named]
    if command == "check":
        from harmgauge.api.outputs import remove_earlier_check
        from harmgauge.config.file import DEFAULT_NAME

        inputs.append(DEFAULT_NAME)
        files = [Path(word) for word in inputs if word.endswith(".toml")]
        remove_earlier_check(_out_folder(words), files)
    if command == "export" or not outputs:  # only `export` may renew a baseline, and checks itself
        return
    from harmgauge.api.outputs import check_output

    files = [path for path in outputs if not str(path).startswith("/dev/")]
    if len({path.resolve() for path in files}) < len(files):
        raise InputError("two outputs name the same file.", "Give each a file of its own.")
    for path in files:
        check_output(path, inputs)
    for path in files if command in _DECIDING else ():
        refuse_other_kinds(path, (".txt", ".md", ".json", ".xml"))
        if path.is_file():
            path.resolve().unlink()


def watching_run_folder(arguments: Sequence[str]) -> AbstractContextManager[None]:
    """Even a mistyped flag must not let a gate take the folder's old answers for new ones."""
    words = _words(arguments)
    folder = _out_folder(words)
    asks_nothing = not {"--dry-run", "--help", "-h"}.isdisjoint(words)
    if folder is None or words[0] not in ("run", "check") or asks_nothing:
        return nullcontext()
    from harmgauge.store.commands import failure_recorded

    return failure_recorded(folder)


def _words(arguments: Sequence[str]) -> list[str]:
    """With a flag and the value after its equals sign as two words."""
    parts = (word.split("=", 1) if word.startswith("--") else [word] for word in arguments)
    return [word for part in parts for word in part]


def _out_folder(words: Sequence[str]) -> str | None:
    return dict(pairwise(words)).get("--out")


def emit(text: str | Iterable[str], output: Path | None = None) -> None:
    """Write `text`, or its chunks. Files and pipes get UTF-8 whatever the locale."""
    chunks = [text if text.endswith("\n") else text + "\n"] if isinstance(text, str) else text
    if output:
        save_text(output, chunks)
        log.info("Wrote %s", output)
        return
    try:
        _print(chunks)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. The command's exit code stays its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _print(chunks: Iterable[str]) -> None:
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        sys.stdout.writelines(chunks)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunk.encode(errors="replace") for chunk in chunks)
    sys.stdout.flush()
