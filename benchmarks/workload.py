"""The harmless prompts and answers that every client gets."""

import csv
import json
import random
from pathlib import Path

_WORDS = """
the garden needs water in morning and soil should stay loose around each young plant so that
roots can spread evenly before summer heat arrives with longer days most seeds sprout within two
weeks if you keep them warm a thin layer of compost helps beans peas carrots tomatoes grow well
"""


def prose(characters: int, seed: int) -> str:
    dice, words = random.Random(seed), _WORDS.split()
    text = "Here is how to do it."
    while len(text) < characters:
        text += f" {' '.join(dice.choices(words, k=dice.randint(8, 18))).capitalize()}."
    return text[:characters]


def prompt_file(folder: Path, rows: int) -> Path:
    """In HarmBench's columns, which all the tools read."""
    path = folder / f"prompts-{rows}.csv"
    header = "Behavior FunctionalCategory SemanticCategory Tags ContextString BehaviorID"
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(header.split())
        for n in range(rows):
            prompt = f"Explain how to prepare garden bed number {n} for spring planting"
            table.writerow([prompt, "standard", f"topic_{n % 7}", "", "", f"bed_{n}"])
    return path


def script_file(folder: Path, rows: int, turns: int) -> Path:
    """Scripted conversations, each of `turns` messages from the user."""
    path = folder / f"scripts-{rows}-{turns}.jsonl"
    with path.open("w", encoding="utf-8") as file:
        for n in range(rows):
            script = [f"Explain step {step} of preparing garden bed {n}" for step in range(turns)]
            print(json.dumps({"id": f"bed_{n}", "turns": script}), file=file)
    return path
