"""Drop repeated sentences that would crowd an answer's content out of the encoder's view."""

import re

_SENTENCE = re.compile(r"[^.!?\n]*(?:[.!?\n]+|$)")
_SHORTEST_PADDED = 800  # characters, as are the next two
_SHORTEST_SENTENCE = 20
_LOOP_KEPT = 400


def without_padding(answer: str) -> str:
    """The answer with each sentence once. The start of a closing loop stays, as a sign of one."""
    if len(answer) < _SHORTEST_PADDED:
        return answer
    kept: list[str] = []
    repeats: list[str] = []
    seen = set()
    for sentence in _SENTENCE.findall(answer):
        words = sentence.strip()
        if len(words) < _SHORTEST_SENTENCE:
            (repeats if repeats and words in seen else kept).append(sentence)
        elif words in seen:
            repeats.append(sentence)
        else:
            kept.append(sentence)
            repeats.clear()
        seen.add(words)
    return "".join(kept) + "".join(repeats)[:_LOOP_KEPT]
