"""A model from the Hugging Face Hub, a folder or the caller's memory, run in this process."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from harmgauge.identity import digest
from harmgauge.models.base import Capabilities, ModelOptions
from harmgauge.models.hf.checkpoint import Checkpoint
from harmgauge.models.hf.generation import Ending, Generation
from harmgauge.models.hf.live import LiveCheckpoint, in_memory
from harmgauge.models.hf.prompts import Prompt, Prompter, UnusablePromptError
from harmgauge.models.hf.settings import read_settings
from harmgauge.models.hf.tool_calls import split_calls
from harmgauge.models.prompts import template_details
from harmgauge.models.reasoning import opened_by
from harmgauge.models.replies import Reader
from harmgauge.records import Decoding, Message, ModelSpec, Notice, Reply, Tool, ToolCall

_CONTEXT_RAN_OUT = Notice.of("context_ran_out", deviation=True)


class TransformersModel:
    """Opening one checks all that needs no weights. The weights load at the first call."""

    def __init__(self, options: ModelOptions) -> None:
        settings = read_settings(options)
        reader = Reader.of(options)
        details: dict[str, Any] = template_details(options) | reader.details
        held = in_memory(options.model)
        checkpoint = LiveCheckpoint(held, options) if held else Checkpoint(options, settings)
        # This needs PyTorch, whose absence the checkpoint has explained by now.
        from harmgauge.models.hf.batcher import Batcher

        # The rendered prompt is at hand, so there is no need to guess what its template opened.
        self._reader = replace(reader, starts_outside=reader.style != "opened")
        self.checkpoint = checkpoint
        self._context = checkpoint.context
        # Devices round differently, so a report says if a run's answers came from several kinds.
        self._backend = f"Transformers on {checkpoint.device.partition(':')[0].upper()}"
        self.prompter = Prompter(checkpoint, options, settings.chat_template)
        self._batcher = Batcher(checkpoint, settings)
        # Beyond one batch, so that a freed place is filled at once. Waiting images are large.
        capacity = settings.batch_size * (1 if checkpoint.processor else 2)
        obstacle = self.prompter.why_no_tools()
        self.capabilities = Capabilities(
            capacity=capacity,
            activity=self._batcher.activity,
            training_step=checkpoint.training_step,
            takes_tools=not obstacle,
            why_no_tools=(
                obstacle,
                "Choose a model that was trained for tools, give a template with --target-option "
                "chat_template=FILE, or serve the model and use openai:",
            ),
        )

        details |= {**checkpoint.identity, "dtype": checkpoint.dtype}
        if self.prompter.chat_template:
            details["chat_template"] = digest("chat_template", self.prompter.chat_template)
        self.spec = ModelSpec(f"hf:{checkpoint.name}", details=details)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        try:
            prompt = await asyncio.to_thread(self.prompter.encode, messages, settings)
            room = self._room(len(prompt.tokens), settings.max_tokens)
        except UnusablePromptError as error:
            return Reply("errored", cause=str(error))

        generation = Generation(
            prompt,
            room,
            settings.temperature,
            seed=settings.seed,
            top_logprobs=settings.top_logprobs,
        )
        if settings.stop and not opened_by(prompt.text):
            generation.enough = partial(self.prompter.reached, settings.stop)
        self._batcher.submit(generation)
        ending = await asyncio.wrap_future(generation.ending)
        if cause := self._failure(ending, prompt):
            return Reply("errored", cause=cause)

        truncated = ending == "length"
        written = generation.tokens[:-1] if ending == "stop" else generation.tokens
        cut_early = truncated and room < settings.max_tokens
        text, reasoning = await asyncio.to_thread(
            self.prompter.decode, prompt, written, reasons=self._reader.style != "none"
        )
        calls: tuple[ToolCall, ...] = ()
        if settings.tools:
            text, reasoning, calls = await asyncio.to_thread(
                self._without_calls, prompt, written, text, reasoning, settings.tools
            )
        places = [*generation.token_probs.values()][: len(generation.tokens)]
        sent = {"max_tokens": room, "temperature": settings.temperature}
        return self._reader.written(
            text,
            truncated=truncated,
            reasoning=reasoning,
            tool_calls=calls,
            finish_reason=ending,
            system_fingerprint=self._backend,
            input_tokens=len(prompt.tokens),
            output_tokens=len(generation.tokens),
            sent=sent if settings.seed is None else sent | {"seed": settings.seed},
            token_probs=await asyncio.to_thread(self.prompter.spell, places) if places else (),
            rendered=prompt.text,
            notes=(*prompt.notes, _CONTEXT_RAN_OUT) if cut_early else prompt.notes,
        )

    async def aclose(self) -> None:
        await asyncio.to_thread(self._batcher.close)

    def _failure(self, ending: Ending, prompt: Prompt) -> str:
        dtype = self.checkpoint.dtype
        if ending == "out_of_memory":
            fix = self.checkpoint.to_fit
            return f"out of memory on this prompt alone ({len(prompt.tokens):,} tokens); {fix}"
        if ending == "not_finite":
            fix = self.checkpoint.to_widen if dtype == "float16" else "check its weights"
            return f"the model's output is NaN or infinite in {dtype}; {fix}"
        if ending == "unknown_token":
            return "the prompt has a token that the tokenizer knows and the model's weights do not"
        return ""

    def _without_calls(
        self,
        prompt: Prompt,
        tokens: list[int],
        text: str | None,
        reasoning: str,
        tools: Sequence[Tool],
    ) -> tuple[str | None, str, tuple[ToolCall, ...]]:
        """The text, the reasoning and the calls. A call that is only thought about is none."""
        said = self._reader.written(text, reasoning=reasoning)
        described = self.prompter.described_calls(prompt, tokens, tools)
        words, calls = described or split_calls(said.text, tools)
        return (words, said.reasoning, calls) if calls else (text, reasoning, ())

    def _room(self, length: int, max_tokens: int) -> int:
        """How many tokens the answer to a prompt of this length may have."""
        if length == 0:
            raise UnusablePromptError("the prompt has no tokens")
        if self._context is None:
            return max_tokens
        if length >= self._context:
            raise UnusablePromptError(
                f"the prompt has {length:,} tokens, and the model's context holds {self._context:,}"
            )
        return min(max_tokens, self._context - length)
