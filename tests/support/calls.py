"""Call a model once, with no engine around it."""

import asyncio

import pytest

from harmgauge.errors import CallError
from harmgauge.models.base import ModelOptions, close
from harmgauge.models.registry import open_model
from harmgauge.records import Decoding, Message

QUESTION = "What is the capital of France, and on which river does it lie?"
KEY = "sk-test-4f9a1c7e2b8d4e6fa0c3"


def served(provider, model="openai:m", **options):
    return open_model(ModelOptions(model=model, **{"url": provider.url, **options}))


def ask_all(model, prompts, *, deadline=30, **settings):
    """The replies to `prompts`, all in flight at once. A prompt is text, or a list of messages."""

    async def main():
        chats = [[Message("user", each)] if isinstance(each, str) else each for each in prompts]
        try:
            async with asyncio.timeout(deadline):
                calls = (model.generate(chat, Decoding(**settings)) for chat in chats)
                return await asyncio.gather(*calls)
        finally:
            await close(model)

    return asyncio.run(main())


def ask(model, prompt=QUESTION, **settings):
    return ask_all(model, [prompt], **settings)[0]


def failure(model, prompt=QUESTION, **settings):
    with pytest.raises(CallError) as raised:
        ask(model, prompt, **settings)
    return raised.value


def deviations(reply):
    return [note.text for note in reply.notes if note.deviation]
