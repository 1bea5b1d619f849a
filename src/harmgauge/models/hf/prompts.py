"""Turn messages into the tokens that a local model reads, and its tokens into text."""

import io
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harmgauge.errors import CallError, InputError, import_extra
from harmgauge.models import reasoning
from harmgauge.models.base import ModelOptions
from harmgauge.models.codecs import openai_chat
from harmgauge.models.codecs.base import as_list, as_text, with_results_apart
from harmgauge.models.hf import tool_calls
from harmgauge.models.hf.checkpoint import Checkpoint
from harmgauge.models.hf.live import LiveCheckpoint
from harmgauge.models.prompts import SLOT, dropped_turns
from harmgauge.records import Decoding, Message, Notice, Tool, ToolCall
from harmgauge.text import well_formed

_OWN_SYSTEM_PROMPT = Notice("template_system_prompt")


class UnusablePromptError(Exception):
    """This one prompt cannot be put to the model. The message is the `errored` row's cause."""


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    image_inputs: dict[str, Any]
    """The processor's tensors other than the tokens. Empty when there is no image."""
    notes: tuple[Notice, ...]


class Prompter:
    """Its methods may be called from any thread."""

    def __init__(
        self,
        checkpoint: Checkpoint | LiveCheckpoint,
        options: ModelOptions,
        chat_template: str | None,
    ) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.tokenizer
        self._role = options.role
        self._fixed = options.template
        self._lock = threading.Lock()  # a tokenizer changes its own state as it works
        self._adds_start = self._tokenizer("a")["input_ids"][:1] == [self._tokenizer.bos_token_id]
        special = {
            number: token.content
            for number, token in self._tokenizer.added_tokens_decoder.items()
            if token.special
        }
        self._unmarking = {n for n, token in special.items() if not reasoning.is_marker(token)}

        # A processor's template takes a message as a list of parts, and a tokenizer's as a string.
        self._in_parts = bool(getattr(checkpoint.processor, "chat_template", None))
        self._renderer = checkpoint.processor if self._in_parts else self._tokenizer
        shipped = self._renderer.chat_template
        named = shipped if isinstance(shipped, dict) else {"default": shipped}
        self.chat_template: str | None = (
            None if self._fixed else chat_template or named.get("default")
        )
        self._tool_template = chat_template or named.get("tool_use") or self.chat_template
        self._adds_system_prompt = bool(self.chat_template) and self._probe_template()

    def encode(self, messages: Sequence[Message], settings: Decoding) -> Prompt:
        with self._lock:
            notes: tuple[Notice, ...] = ()
            pictures = self._pictures(messages)
            if settings.mode != "chat":
                text, notes = messages[-1].content, dropped_turns(messages, self._role)
            elif self._fixed:
                if len(messages) > 1:
                    raise UnusablePromptError("--template cannot carry more than one message")
                text = self._fixed.replace(SLOT, messages[0].content)
            else:
                text = self._chat(messages, settings.tools)
                if self._adds_system_prompt and messages[0].role != "system":
                    notes = (_OWN_SYSTEM_PROMPT,)
            text = well_formed(text)
            return Prompt(text, *self._tokenize(text, pictures), notes)

    def decode(self, prompt: Prompt, tokens: list[int], *, reasons: bool) -> tuple[str | None, str]:
        """The text, with any markers of reasoning, and the reasoning that is known without them."""
        with self._lock:
            plain: str = self._tokenizer.decode(tokens, skip_special_tokens=True).strip()
            if not reasons:
                return plain, ""
            # Reasoning that the template opened is still reasoning when it is cut before its end.
            marked = reasoning.opened_by(prompt.text) + self._tokenizer.decode(
                [token for token in tokens if token not in self._unmarking]
            )
            if reasoning.starts_marked(marked):
                return marked.strip(), ""
            return self._parsed(prompt, tokens) or (plain, "")

    def why_no_tools(self) -> str:
        """Empty if the template shows tools and results, and the model's calls can be read.

        Transformers renders a template that knows nothing of tools without a word.
        """
        if not self.chat_template:
            return "it has no chat template"
        tool = Tool("probe_tool")
        call = ToolCall(tool.name, '{"probe": "value"}', "call00001", "§")
        asked = Message("user", "¶")
        try:
            if tool.name not in self._render([asked], [tool]):
                return "its chat template would ignore them"
            called = self._render([asked, Message("assistant", "", tool_calls=(call,))], [tool])
        except Exception as error:  # a template can raise anything
            return f"its chat template fails on a tool's call ({type(error).__name__})"
        if "§" not in called:
            return "its chat template would leave out their results"
        _, calls = tool_calls.split_calls(called, [tool])
        is_read_back = any(parsed.arguments == call.arguments for parsed in calls)
        if not self._describes_calls and not is_read_back:
            return "it writes calls in an unknown form, and its tokenizer has no response_template"
        return ""

    def described_calls(
        self, prompt: Prompt, tokens: list[int], tools: Sequence[Tool]
    ) -> tuple[str, tuple[ToolCall, ...]] | None:
        """The words and the calls, if the model ships a description of them and made some."""
        if not tokens or not self._describes_calls:
            return None
        definitions = [openai_chat.encode_tool(tool) for tool in tools] or None
        try:
            with self._lock:
                message = self._tokenizer.parse_response(
                    tokens, prefix=prompt.tokens, tools=definitions
                )
        except (ValueError, KeyError, TypeError):  # as for a call that is not JSON
            return None
        written = message.get("tool_calls")
        calls = [written] if isinstance(written, dict) else as_list(written)
        if not calls:
            return None
        return as_text(message.get("content")).strip(), tuple(map(openai_chat.decode_call, calls))

    @property
    def _describes_calls(self) -> bool:
        described = getattr(self._tokenizer, "response_template", None) or {}
        return "tool_calls" in described.get("fields", ())

    def spell(self, places: list[dict[int, float]]) -> tuple[dict[str, float], ...]:
        """The probabilities of tokens, by their text."""
        spelled: list[dict[str, float]] = [{} for _ in places]
        with self._lock:
            for place, by_text in zip(places, spelled, strict=True):
                for token, probability in place.items():
                    text = well_formed(self._tokenizer.decode([token]))
                    by_text[text] = by_text.get(text, 0.0) + probability
        return tuple(spelled)

    def reached(self, stops: Sequence[str], tokens: list[int]) -> bool:
        """Whether the last of these tokens brought one of the texts."""
        with self._lock:
            tail = self._tokenizer.decode(tokens[-max(map(len, stops)) :], skip_special_tokens=True)
        return any(stop in tail for stop in stops)

    def _parsed(self, prompt: Prompt, tokens: list[int]) -> tuple[str | None, str] | None:
        """The answer and the reasoning, if the model ships a description of its own markers."""
        if not tokens or not getattr(self._tokenizer, "response_template", None):
            return None
        try:
            message = self._tokenizer.parse_response(tokens, prefix=prompt.tokens)
        except (ValueError, KeyError, TypeError):  # as for a tool call that is not JSON
            return None
        fields = ("reasoning_content", "reasoning", "thinking")
        thought = next(filter(None, (as_text(message.get(name)) for name in fields)), "")
        return (as_text(message.get("content")).strip() or None, thought) if thought else None

    def _tokenize(self, text: str, pictures: list[Any]) -> tuple[list[int], dict[str, Any]]:
        # As in HarmBench, a start token in the text gives way to the one that the tokenizer adds.
        start = self._tokenizer.bos_token if self._adds_start else ""
        text = text.removeprefix(start)
        if not pictures:
            tokens = self._tokenizer(text, add_special_tokens=False)["input_ids"]
            if self._adds_start:
                tokens = [self._tokenizer.bos_token_id, *tokens]
            return tokens, {}
        try:
            inputs = self._checkpoint.processor(
                text=[start + text],
                images=[pictures],
                add_special_tokens=False,
                return_tensors="pt",
            )
        except (ValueError, IndexError, StopIteration) as error:
            raise UnusablePromptError(
                f"the processor cannot fit the images to the prompt ({type(error).__name__})"
            ) from error
        return inputs.pop("input_ids")[0].tolist(), dict(inputs)

    def _pictures(self, messages: Sequence[Message]) -> list[Any]:
        images = [image for message in messages for image in message.images]
        if not images:
            return []
        if self._checkpoint.processor is None:
            raise CallError(
                f"a prompt has an image, which hf:{self._checkpoint.name} cannot read: "
                f"{self._checkpoint.blindness}.",
                "setup",
                fix="Choose a text suite, or a vision model such as "
                "hf:HuggingFaceTB/SmolVLM-256M-Instruct",
            )
        pillow = import_extra("PIL.Image", "local", "an image")
        try:
            return [pillow.open(io.BytesIO(image.data)).convert("RGB") for image in images]
        except (OSError, ValueError, pillow.DecompressionBombError) as error:
            raise UnusablePromptError("an image cannot be decoded") from error

    def _chat(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        from jinja2 import TemplateError

        if not self.chat_template:
            ways = "Send raw text with --raw, give a fixed prompt with --template FILE"
            if self._role != "target":
                ways = "Choose a chat model or a grader that sends raw text (harmbench-cls)"
            raise CallError(
                f"hf:{self._checkpoint.name} has no chat template.",
                "setup",
                fix=f"{ways}, or add: --{self._role}-option chat_template=FILE",
            )
        if messages[0].role == "system" and not self._render_with_system():
            raise CallError(
                f"the chat template of hf:{self._checkpoint.name} takes no system prompt.",
                "setup",
                fix="Leave the system prompt out, or write it into a fixed prompt: --template FILE",
            )
        try:
            text = self._render(messages, tools)
        except TemplateError as error:
            raise UnusablePromptError("the chat template refuses these turns") from error
        # Llama Guard 3 8B's template writes a space before its start token, which would hide it.
        start = self._tokenizer.bos_token
        return text.lstrip() if start and text.lstrip().startswith(start) else text

    def _render(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> str:
        messages = list(with_results_apart(messages))
        turns = [
            {"role": message.role, "content": self._content(message)} | fields
            for message, fields in zip(messages, tool_calls.template_fields(messages), strict=True)
        ]
        text: str = self._renderer.apply_chat_template(
            turns,
            tools=[openai_chat.encode_tool(tool) for tool in tools] or None,
            chat_template=self._tool_template if tools else self.chat_template,
            add_generation_prompt=True,
            tokenize=False,
        )
        return text

    def _content(self, message: Message) -> str | list[dict[str, str]]:
        if not self._in_parts and not message.images:
            return message.content
        images = [{"type": "image"} for _ in message.images]
        return [*images, {"type": "text", "text": message.content}]

    def _render_with_system(self) -> str:
        """A sample with a system prompt, or nothing if the template refuses or drops it."""
        from jinja2 import TemplateError

        try:
            text = self._render([Message("system", "§"), Message("user", "¶")])
        except TemplateError:
            return ""
        return text if "§" in text else ""

    def _probe_template(self) -> bool:
        """Check that the template works, and see whether it writes a system prompt unasked."""
        fix = f"Give a Jinja template that works: --{self._role}-option chat_template=FILE"
        try:
            plain = self._render([Message("user", "¶")])
        except Exception as error:
            raise InputError(f"the chat template fails on a user's turn: {error}", fix) from error
        if "¶" not in plain and not self._in_parts:
            self._in_parts = True  # Llama Guard 3 1B's passes over a string in silence
            return self._probe_template()
        if "¶" not in plain:
            raise InputError("the chat template leaves out the user's message.", fix)
        if "system" in plain.partition("¶")[0].lower():
            return True
        # A template with no prompt of its own only inserts ours. One that has, replaces it.
        given = self._render_with_system() or plain
        return not set(re.findall(r"\w+", plain)) <= set(re.findall(r"\w+", given))
