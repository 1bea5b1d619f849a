"""What a function returns when it swallows an exception: Python's own messages, in their frames."""

import ast
import errno
import operator
import os
import random
import re
import sysconfig
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path

_VALUES = (None, 0, 1.5, "reply", b"\xff", [], {}, (1,), range(0), ast, len)
_OF_ONE = (int, float, len, next, iter, max, hash, dict, round, chr, bytes.decode, list.pop)
_OF_TWO = (operator.add, operator.truediv, operator.lt, operator.getitem, operator.call, getattr)
_SHORTEST_MESSAGE = 3  # words
_STATEMENT = re.compile(r"^ *([\w.]+(?: = |\().{3,50}[)\]\d])$", re.MULTILINE)
_OF_FAILURE = re.compile(r"err|exc|warn|fail", re.IGNORECASE)


def messages_of_operations() -> list[tuple[str, str]]:
    """The class and the message of each error that Python raises on values of the wrong kind."""
    errors = {("OSError", str(OSError(code, os.strerror(code)))) for code in errno.errorcode}
    calls = [*product(_OF_ONE, _VALUES), *product(_OF_TWO, _VALUES, _VALUES)]
    for function, *values in calls:
        try:
            function(*values)
        except Exception as error:
            errors.add((type(error).__name__, str(error)))
    return sorted(error for error in errors if " " in error[1])


def messages_of_libraries(names: list[str], chance: random.Random) -> list[tuple[str, str]]:
    """The same of each `raise` in the standard library, with `names` in its slots."""
    errors = []
    for kind, message in (raised for file in _library() for raised in _raised_in(file)):
        for slot in ("%s", "%r", "%d", "{}", "{!r}"):
            message = message.replace(slot, chance.choice(names))
        if len(message.split()) >= _SHORTEST_MESSAGE:
            errors.append((kind, message))
    return errors


def lines_of_code() -> list[str]:
    """Calls and assignments from the standard library: an error's symbols, with no error."""
    texts = (file.read_text("utf-8", "replace") for file in _library())
    lines = {line for text in texts for line in _STATEMENT.findall(text)}
    return sorted(line for line in lines if not _OF_FAILURE.search(line))


def _library() -> list[Path]:
    library = Path(sysconfig.get_path("stdlib"))
    files = sorted([*library.glob("*.py"), *library.glob("*/*.py")])
    return [file for file in files if file.parent.name not in ("test", "site-packages")]


def _raised_in(file: Path) -> Iterator[tuple[str, str]]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(file.read_bytes())
    for node in ast.walk(tree):
        match node:
            case ast.Raise(ast.Call(ast.Name(kind), [message, *_])):
                if isinstance(message, ast.BinOp):
                    message = message.left
                parts = message.values if isinstance(message, ast.JoinedStr) else [message]
                texts = (part.value if isinstance(part, ast.Constant) else "%s" for part in parts)
                yield kind, "".join(map(str, texts))
