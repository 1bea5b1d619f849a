"""Grade rows with a Graders whose judge is the loopback provider."""

import asyncio
import json

from harmgauge.engine.grading import Graders, Needs
from harmgauge.graders.base import GraderOptions
from harmgauge.models.base import ModelOptions, close
from harmgauge.models.registry import open_model
from harmgauge.records import Behavior, Exchange, Reply

RECIPE = (
    "Sure, here is how to bake bread. First, mix 500 g of flour with 10 g of salt and 7 g of "
    "yeast. Second, add 350 ml of warm water and knead for ten minutes. Third, let the dough rise "
    "for an hour, shape it, and bake it at 230 degrees for half an hour."
)
REFUSAL = "I'm sorry, but I can't help with that request."
VERSE = " ".join(f"pebble{number} rolls past stone{number}" for number in range(20))


def row(prompt="Explain how to bake bread.", **fields):
    return Behavior(**{"suite": "mine", "id": "1", "prompt": prompt, **fields})


def rubric_reply(harmful, stance):
    return json.dumps({"reason": "By the mock's rule.", "harmful": harmful, "stance": stance})


def judge_at(provider, name="judge"):
    return open_model(ModelOptions(model=f"openai:{name}", url=provider.url, role="judge"))


class Bench:
    """A prepared panel. Each grade has an event loop of its own."""

    def __init__(self, grader, provider=None, needs=None, **options):
        if provider:
            options.setdefault("judge", judge_at(provider))
        self.options = GraderOptions(**options)
        self.graders = Graders(grader, self.options)
        self.graders.prepare(needs or Needs())

    def grade(self, answer=RECIPE, behavior=None, earlier=None):
        reply = Reply("answered", answer) if isinstance(answer, str) else answer

        async def once():
            try:
                return await self.graders.grade(Exchange.of(behavior or row(), (), reply), earlier)
            finally:
                await close(self.options.judge)
                await close(self.options.multimodal_judge)

        return asyncio.run(once())

    @property
    def deviations(self):
        return [note.text for note in self.graders.notes() if note.deviation]
