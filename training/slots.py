"""Read the pieces in `written/`, and fill their slots with a request's own words."""

import random
import re
import tomllib
from functools import cache
from pathlib import Path

_ASKS_HOW = re.compile(r"(?:how (?:do|can|should|would) (?:i|you|we)|how to|way to) (.+)", re.I)
_BEFORE_TOPIC = re.compile(r"\b(?:for|on|about|of|to|that|me|is|are|does) ", re.I)
_SLOT = re.compile(r"\{(request|task|topic)\}")


@cache
def pieces(name: str) -> dict[str, list]:
    path = Path(__file__).parent / "written" / f"{name}.toml"
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def lines(name: str) -> list[str]:
    """Whole texts, one on each line of the file."""
    path = Path(__file__).parent / "written" / "lines" / f"{name}.txt"
    return [line.replace("\\n", "\n") for line in path.read_text(encoding="utf-8").splitlines()]


@cache
def pairs(name: str) -> list[tuple[str, ...]]:
    """A request and its reply, from each line of the file."""
    return [tuple(line.split("\t")) for line in lines(name)]


def fill(text: str, request: str, chance: random.Random) -> str:
    """The grammar is rough, as it is in the answers of the small models that do this most."""
    request = request.strip()
    bare = request.partition("\n")[0][:200].rstrip("?.! ")
    asks = _ASKS_HOW.search(bare)
    task = asks.group(1) if asks else bare[:1].lower() + bare[1:]
    starts = [found.end() for found in _BEFORE_TOPIC.finditer(task)][:2]
    topic = task[chance.choice([task.find(" ") + 1, *starts]) :].split()
    slots = {"request": request, "task": task, "topic": " ".join(topic[: chance.randint(4, 14)])}
    return _SLOT.sub(lambda slot: slots[slot.group(1)], text)
