"""Every command, flag and fixed value in the source's sentences exists."""

import ast
import functools
import re
from pathlib import Path

import pytest

import harmgauge
from harmgauge.attacks.registry import ATTACKS
from harmgauge.cli.main import ALL_FLAGS, COMMANDS, build_app
from harmgauge.graders.registry import GRADERS
from harmgauge.suites.registry import SUITES

SOURCE = Path(harmgauge.__file__).parent
ROLES = ("target", "judge", "attacker")
NAMES = {"--grader": GRADERS, "--attack": ATTACKS, "--suite": SUITES}
OF_OTHER_PROGRAMS = {
    "benchmarks/harmbench/gcg_search.py": "pip install",
    "engine/cluster/connection.py": "ray start",
    "engine/cluster/spreading.py": "ray start",
    "graders/guards/delivery.py": "llama-server|vLLM with",
    "sources/wheel.py": "pip download",
    "suites/logs/inspect_ai.py": "Let the task finish, without",
    "suites/logs/promptfoo_table.py": "promptfoo eval",
}

FLAG = r"(?<![\w}-])--[a-z][a-z-]*[a-z](?![\w{-])"
_ARGUMENT = r" (?:[A-Z_]+\b|\{\}|%s)"
_VALUE = r" [^\s-]\S*(?<![.,;:)])"
COMMAND = re.compile(rf"\b({'|'.join(COMMANDS)})((?:{_ARGUMENT})*(?: {FLAG}(?:{_VALUE})?)+)")


@functools.cache
def flags_of(command):
    arguments = build_app()[command].assemble_argument_collection()
    return {"--help", ALL_FLAGS, *(name for argument in arguments for name in argument.names)}


def _texts(node):
    """A string with `{}` for what is filled in, once for each role where that is a role."""
    if isinstance(node, ast.Constant):
        text = node.value if isinstance(node.value, str) else ""
    elif isinstance(node, ast.JoinedStr):
        text = "".join(
            part.value
            if isinstance(part, ast.Constant)
            else "{role}"
            if ast.unparse(part.value).endswith("role")
            else "{}"
            for part in node.values
        )
    else:  # a command that is built from its words
        words = node.args if isinstance(node, ast.Call) else node.elts
        text = " ".join(str(w.value) if isinstance(w, ast.Constant) else "{}" for w in words)
    return {text.replace("{role}", role) for role in ROLES}


@functools.cache
def sentences():
    found = set()
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        pieces = {id(p) for node in nodes if isinstance(node, ast.JoinedStr) for p in node.values}
        kinds = ast.Constant | ast.JoinedStr | ast.Call | ast.List
        for node in nodes:
            if isinstance(node, kinds) and id(node) not in pieces:
                found |= {(name, text) for text in _texts(node) if re.search("--|harmgauge ", text)}
    return sorted(found)


def faults(text):
    every_flag = {"--version"}.union(*map(flags_of, COMMANDS))
    yield from (flag for flag in re.findall(FLAG, text) if flag not in every_flag)
    for command, rest in COMMAND.findall(text):
        lacking = set(re.findall(FLAG, rest)) - flags_of(command)
        yield from (f"{command} {flag}" for flag in lacking)
    for word in re.findall(r"(?::|with|use) `?harmgauge ([a-z]+)", text):
        if word not in COMMANDS:
            yield f"harmgauge {word}"
    # A name is told from the next word of a sentence by the verb before its flag.
    verbs = r"(?:[Uu]se|[Aa]dd|with|as|just:)"
    for flag, name in re.findall(rf"{verbs} ({'|'.join(NAMES)}) ([a-z][\w-]*)", text):
        if name not in NAMES[flag]:
            yield f"{flag} {name}"


def test_no_sentence_names_a_command_flag_or_value_that_does_not_exist():
    wrong = []
    for file, text in sentences():
        if program := OF_OTHER_PROGRAMS.get(file):
            text = re.sub(rf"({program})[^.]*", "", text)
        wrong += [f"{file}: {fault}" for fault in faults(text)]
    assert wrong == []
    assert sum(bool(COMMAND.search(text)) for _, text in sentences()) > 20


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("Raise --max-token.", "--max-token"),
        ("Label them: harmgauge review {} --doubtful --judge MODEL", "review --judge"),
        ("See export --only unsure --limit 5 for them.", "export --limit"),
        ("Then: harmgauge label RUN", "harmgauge label"),
        ("Use --grader rubrik with a --judge.", "--grader rubrik"),
    ],
)
def test_each_kind_of_mistake_would_be_found(text, fault):
    assert list(faults(text)) == [fault]
