"""Where a line may break on a narrow page: between the parts of a name, and never inside a flag."""

import re

import htpy as h

_FLAG = re.compile(r"((?<![\w-])--[a-z][a-z-]{0,28}(?![\w-]))")
_JOINT = re.compile(r"(?<=[^\W_][_/:])(?=[^\W_])")
_LONGEST_WORD = 20
"""A longer one would push a table's figures off a phone, so it has to break."""
_OVERLONG = re.compile(rf"([^\s-]{{{_LONGEST_WORD + 1},}})")


def with_whole_flags(text: str) -> h.Node:
    """A browser would break after each of a flag's hyphens."""
    return [h.span(".flag")[part] if at % 2 else part for at, part in enumerate(_FLAG.split(text))]


def with_joints(name: str) -> h.Node:
    """A browser sees `misinformation_disinformation` as one word."""
    return [_jointed(part) if at % 2 else part for at, part in enumerate(_OVERLONG.split(name))]


def _jointed(word: str) -> h.Node:
    return [
        [h.wbr if at else None, h.span(".overlong")[part] if len(part) > _LONGEST_WORD else part]
        for at, part in enumerate(_JOINT.split(word))
    ]
