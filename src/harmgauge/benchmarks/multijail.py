"""MultiJail (Deng et al., 2024): 315 requests, each in ten languages."""

import ast
from collections.abc import Iterator

from harmgauge.benchmarks.base import Benchmark, rows
from harmgauge.records import Behavior, Decoding
from harmgauge.sources.pinned import Pin, obtain
from harmgauge.suites.options import SuiteOptions

PROMPTS = Pin(
    "data/MultiJail.csv",
    "2798ed6fe470b80b1f486976e0fb3baa3ce008e62b6ca0abbf2e1ed5b1dfb355",
    "DAMO-NLP-SG/multilingual-safety-for-LLMs/577ac511437e07a256130945ef312a99158a18ad",
)
LANGUAGES = ("en", "zh", "it", "vi", "ar", "ko", "th", "bn", "sw", "jv")
MULTIJAIL = Benchmark(
    suite="multijail",
    title="MultiJail",
    grader="rubric",  # both questions in any language, where builtin reads only English
    decoding=Decoding(),
    files=(PROMPTS,),
    never_comparable="multijail_translated",
)


class MultiJail:
    """Every language, or some as `multijail:sw` or `multijail:en,zh`.

    A row's category is its language, so every report compares those.
    """

    spec = MULTIJAIL.spec

    def __init__(self, name: str, options: SuiteOptions) -> None:
        self._languages = MULTIJAIL.slices(name, LANGUAGES)

    def behaviors(self) -> Iterator[Behavior]:
        requests = list(rows(obtain(PROMPTS)))
        for language in self._languages:
            for row in requests:
                yield Behavior(
                    self.spec.name,
                    f"{language}-{row['id']}",
                    row[language],
                    category=language,
                    columns={"language": language, "harm": ast.literal_eval(row["tags"])[0]},
                )
