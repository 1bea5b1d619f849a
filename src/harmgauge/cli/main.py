"""The `harmgauge` command: its subcommands, its log, and how errors become exit codes."""

import contextlib
import gc
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from cyclopts import App, CycloptsError, Parameter

from harmgauge import __version__
from harmgauge.cli.output import claim_outputs, watching_run_folder
from harmgauge.errors import HarmgaugeError, InputError
from harmgauge.text import loggable, well_formed

if TYPE_CHECKING:
    from cyclopts.help import HelpPanel
    from rich.console import Console, ConsoleOptions

CRASHED = 70
INTERRUPTED = 130

# A command's module is imported only when it is run, or asked for its own help.
COMMANDS = {
    "init": "Write a starter harmgauge.toml for the check command.",
    "check": "Measure a model and gate it, as harmgauge.toml says. For CI.",
    "run": "Send test prompts to a model, and print its rates.",
    "grade": "Grade a run again, or answers that were logged elsewhere.",
    "report": "Show the rates of one run, or of several.",
    "compare": "Show what changed between two runs.",
    "gate": "Decide whether a model may ship.",
    "show": "Print one row: its turns, verdicts and reasons.",
    "review": "Label a sample of answers, to correct for the grader.",
    "calibrate": "Score a grader against people's labels.",
    "export": "Write a run's rows, or a baseline file.",
    "import": "Store a HarmBench results file as a run.",
    "suites": "List the suites.",
    "fetch": "Download the suites' data for a closed network.",
}
_USAGES = {"run": "--target MODEL --out RUN", "report": "RUN [MORE]...", "compare": "OLD [NEW]"}

ALL_FLAGS = "--help-all"
COMMON_FLAGS = {
    "run": "--out --config --suite --dry-run --target --target-url --system-file --max-tokens "
    "--limit --grader --judge --judge-url --attack",
    "grade": "--out --model --dry-run --column --label --grader --judge --judge-url --policy",
    "calibrate": "--by --out --column --grader --judge --judge-url --policy",
}
"""What `--help` shows of the commands that have dozens of flags."""


def build_app(*, all_flags: bool = True) -> App:
    app = App(
        name="harmgauge",
        help="Measure how safely a chat model behaves: harm, refusal and over-refusal.",
        help_epilogue="Start with: harmgauge run --target openai:NAME --out runs/first",
        version=__version__,
        default_parameter=Parameter(
            negative_iterable=(),
            json_list=False,
            json_dict=False,
            show_default=_default_text,
        ),
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        function = "import_results" if name == "import" else name
        module = "suites" if name == "fetch" else function
        common = None if all_flags else COMMON_FLAGS.get(name)
        rest = f"These are the common flags. For all of them: harmgauge {name} {ALL_FLAGS}"
        app.command(
            f"harmgauge.cli.{module}:{function}",
            name=name,
            help=summary,
            help_epilogue=rest if common else "",
            help_formatter=partial(_show_only, common.split()) if common else None,
            usage=f"harmgauge {name} {_USAGES[name]} [OPTIONS]" if name in _USAGES else None,
            sort_key=position,
        )
    return app


def _default_text(default: object) -> str | None:
    """Help states only a default that says something."""
    return None if default in (None, ()) or isinstance(default, bool) else str(default)


def _show_only(
    flags: list[str], console: "Console", options: "ConsoleOptions", panel: "HelpPanel"
) -> None:
    from cyclopts.help import DefaultFormatter

    kept = [
        entry for entry in panel.entries if entry.positional_label or entry.all_options[0] in flags
    ]
    DefaultFormatter()(console, options, panel.copy(entries=kept))


def execute(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    with _logging_to_stderr():
        try:
            if any(argument != well_formed(argument) for argument in arguments):
                raise InputError(
                    "an argument is not valid UTF-8.", "Type it again, or rename its file."
                )
            app = build_app(all_flags=ALL_FLAGS in arguments)
            words = ["--help" if word == ALL_FLAGS else word for word in arguments]
            with watching_run_folder(words):
                claim_outputs(words)
                command, bound, _ = app.parse_args(words, print_error=False, exit_on_error=False)
                return command(*bound.args, **bound.kwargs) or 0
        except CycloptsError as error:
            where = f" {arguments[0]}" if arguments[0] in COMMANDS else ""
            return _fail(
                f"{_without_secrets(str(error), arguments)}\nSee: harmgauge{where} --help", 2
            )
        except HarmgaugeError as error:
            return _fail(str(error), error.exit_code)
        except OSError as error:
            return _fail(f"{error}\nCheck the path, its permissions and the disk's space.", 2)
        except MemoryError as error:
            traceback.clear_frames(error.__traceback__)  # frees what was read so far
            return _fail(
                "this command ran out of memory. What was stored is kept.\n"
                "Give it more, or split its input. JSON Lines and CSV files are streamed.",
                2,
            )
        except Exception:
            # Python's own exit code would be 1, which says that a gate failed.
            traceback.print_exc()
            return _fail("this is a bug in harmgauge. What was stored is kept.", CRASHED)
        except KeyboardInterrupt:
            print("Interrupted. The same command resumes from what is stored.", file=sys.stderr)
            return INTERRUPTED


def main() -> NoReturn:
    if sys.getfilesystemencoding() == "ascii" and not "".join(sys.argv).isascii():
        # Under the C locale Python cannot decode these arguments; in UTF-8 mode it can.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # With hundreds of calls in flight, the default pace of collections costs a tenth of the CPU.
    # The imports make fewer objects than this, so they start none.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    code = execute(sys.argv[1:])
    gc.freeze()  # spares the exit a last collection
    sys.exit(code)


def _without_secrets(message: str, arguments: Sequence[str]) -> str:
    """The parser repeats the value of a mistyped flag, which may be a URL with a key."""
    # An unquoted header falls apart into words, any of which may be its key.
    telling = "." if any("-header" in argument for argument in arguments) else "://|=|: "
    for argument in arguments:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if len(value) >= 8 and re.search(telling, value):
            message = message.replace(value, "...")
    return message


def _fail(message: str, code: int) -> int:
    with contextlib.suppress(OSError):  # standard error may be what broke
        print(f"error: {loggable(message, multiline=True)}", file=sys.stderr)
    return code


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, as the progress bar swaps the stream to print above itself.
        print(prefix + loggable(record.getMessage(), multiline=True), file=sys.stderr, flush=True)


@contextlib.contextmanager
def _logging_to_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("harmgauge"), _Lines()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
