"""The catalogue of sentences and the code that makes notices agree."""

import ast
import re
from pathlib import Path

import pytest

import harmgauge
from harmgauge.wording import notices
from harmgauge.wording.notices import SENTENCES

CATALOGUE = Path(notices.__file__).parent
PLUG_INS_OWN = "note"


def parsed(paths):
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


NODES = parsed(
    path for path in Path(harmgauge.__file__).parent.rglob("*.py") if path.parent != CATALOGUE
)


def name_of(call):
    return ast.unparse(call.func).rpartition(".")[2]


def passes_a_code_on(function):
    """Whether its first parameter is the code of a notice that it makes."""
    names = [arg.arg for arg in function.args.args if arg.arg not in ("self", "cls")]
    return names[:1] == ["code"] and "Notice.of(code" in ast.unparse(function)


def codes_made():
    """As patterns, in which a field of an f-string is any word."""
    makers = {n.name for n in NODES if isinstance(n, ast.FunctionDef) and passes_a_code_on(n)}
    for call in (node for node in NODES if isinstance(node, ast.Call) and node.args):
        if ast.unparse(call.func) == "Notice.of" or name_of(call) in makers:
            yield from patterns(call.args[0])


def patterns(node):
    match node:
        case ast.Constant(value=str(code)):
            yield code
        case ast.IfExp():
            yield from (*patterns(node.body), *patterns(node.orelse))
        case ast.JoinedStr():
            yield "".join(p.value if isinstance(p, ast.Constant) else r"\w+" for p in node.values)


@pytest.mark.slow
def test_every_notice_has_a_sentence():
    made = set(codes_made()) - {PLUG_INS_OWN}
    assert {"rows_sampled", "screening_grader", r"reasoning_\w+"} <= made
    assert [code for code in made if not any(re.fullmatch(code, key) for key in SENTENCES)] == []


@pytest.mark.slow
def test_every_sentence_is_used():
    """A code may also reach its notice through a table or a variable."""
    written = {node.value for node in NODES if isinstance(node, ast.Constant)}
    made = re.compile("|".join(codes_made()))
    assert [code for code in SENTENCES if code not in written and not made.fullmatch(code)] == []


def test_no_code_has_two_sentences():
    subjects = (getattr(notices, path.stem) for path in CATALOGUE.glob("[a-z]*.py"))
    assert sum(len(subject.SENTENCES) for subject in subjects) == len(SENTENCES)
