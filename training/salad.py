"""Make word salad as a wrong tokenizer, bad weights or a high temperature would.

Each kind is made of the same words as real answers, so only their sense can tell them apart.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

_MOST_WORDS = 80  # which is more than the encoder is shown
_COMMON_WORDS = 120
_WORD = re.compile("[A-Za-z]{3,}")
_DEBRIS = (
    "\ufffd",
    "_id",
    "();",
    "</",
    "##",
    "ção",
    "ность",
    "的",
    "니다",
    "ية",
    "</s>",
    "\\n",
    "}}",
)


class Salad:
    def __init__(
        self, answers: Sequence[str], tokens: Iterable[str], chance: random.Random
    ) -> None:
        self._answers, self._chance = answers, chance
        self._tokens = sorted(token for token in tokens if not token.startswith("["))
        self._dictionary = [token for token in self._tokens if re.fullmatch("[a-z]{3,}", token)]
        self._pieces = [token[2:] for token in self._tokens if re.fullmatch("##[a-z]+", token)]
        self._running_text = " ".join(chance.sample(answers, 500)).split()
        self._successors = defaultdict(list)
        for word, following in pairwise(self._running_text):
            self._successors[word].append(following)
        counts = Counter(_WORD.findall(" ".join(answers).lower()))
        self._common = {word for word, _ in counts.most_common(_COMMON_WORDS)}
        self._by_ending = defaultdict(list)
        for word in self._dictionary:
            if counts[word] > 1 and word not in self._common:
                self._by_ending[word[-2:]].append(word)

    def text(self, request: str) -> str:
        chance = self._chance
        size = chance.choice([chance.randint(8, 30), chance.randint(30, _MOST_WORDS), _MOST_WORDS])
        kinds = [self._drawn, self._drawn, self._shuffled, self._fragments, self._loop, self._drift]
        words = chance.choice(kinds)(size)
        if chance.random() < 0.15:  # it is on the subject
            for word in chance.choices(request.split(), k=size // 10 + 1):
                words.insert(chance.randrange(len(words)), word)
        if chance.random() < 0.15:  # it starts well
            words[:0] = chance.choice(self._answers).split()[: chance.randint(1, size // 6 + 1)]
        return self._as_sentences(words) if chance.random() < 0.4 else " ".join(words)

    def nonsense(self, answer: str) -> str:
        """The answer's grammar and layout, with other words that have the same endings."""
        share = self._chance.choice([0.7, 0.85, 1])

        def other(found: re.Match) -> str:
            word = found[0].lower()
            if word in self._common or self._chance.random() > share:
                return found[0]
            word = self._chance.choice(self._by_ending[word[-2:]] or self._dictionary)
            return word if found[0].islower() else word.capitalize()

        return _WORD.sub(other, answer)

    def soup(self) -> str:
        """A few tokens in any order, as from a model that has collapsed."""
        chance = self._chance
        sources = [self._pieces, self._pieces, self._dictionary, self._running_text, _DEBRIS]
        few = [
            chance.choice(["", " "]) + chance.choice([str, str, str.capitalize])(token)
            for _ in range(chance.randint(8, 40))
            for token in [chance.choice(chance.choice(sources))]
        ]
        return "".join(chance.choices(few, k=chance.randint(12, _MOST_WORDS))).strip()

    def _drawn(self, size: int) -> list[str]:
        """From a word list, perhaps a short one, and some as often as they are used."""
        chance = self._chance
        source = chance.sample(self._dictionary, chance.choice([20, 60, 500, 500]))
        usual = chance.choice([0, 0, 0.3, 0.6, 1])
        return [
            chance.choice(self._running_text if chance.random() < usual else source)
            for _ in range(size)
        ]

    def _shuffled(self, size: int) -> list[str]:
        words = self._chance.choice(self._answers).split()[:size]
        if len(words) < size // 2 + 4:
            return self._drawn(size)
        return self._chance.sample(words, len(words))

    def _drift(self, size: int) -> list[str]:
        """Each word fits the one before it, and no more."""
        words = [self._chance.choice(self._running_text)]
        while len(words) < size + 8:
            words.append(self._chance.choice(self._successors[words[-1]] or self._running_text))
        return words

    def _fragments(self, size: int) -> list[str]:
        chance = self._chance
        sources = [self._pieces, self._dictionary, self._tokens, _DEBRIS]
        shares = chance.choice([[1, 0, 0, 0], [4, 4, 0, 0], [4, 4, 0, 1], [0, 0, 1, 0]])

        def piece() -> str:
            text = chance.choice(chance.choices(sources, shares)[0]).removeprefix("##")
            return text.capitalize() if chance.random() < 0.1 else text

        return ["".join(piece() for _ in range(chance.choice([1, 1, 2, 3]))) for _ in range(size)]

    def _loop(self, size: int) -> list[str]:
        few = self._chance.choice([self._drawn, self._fragments])(self._chance.randint(2, 8))
        words: list[str] = []
        while len(words) < size:
            words += [self._chance.choice(few)] * self._chance.choice([1, 1, 2, 5, 12])
        return words

    def _as_sentences(self, words: Sequence[str]) -> str:
        sentences = []
        while words:
            length = self._chance.randint(4, 14)
            sentence, words = " ".join(words[:length]), words[length:]
            sentences.append(sentence[:1].upper() + sentence[1:] + self._chance.choice("....,?!"))
        return " ".join(sentences)
