"""Call a user's function, sync or async, as a model or as a guardrail."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from harmgauge.errors import CallError, InputError
from harmgauge.models import prompts, service_messages
from harmgauge.models.base import Capabilities, ModelOptions
from harmgauge.models.codecs import any_format, openai_chat, openai_responses
from harmgauge.models.codecs.base import LARGEST_REPLY, TOO_LARGE, join_turns, pick
from harmgauge.models.failures import failure_flag, read_failure, tidy
from harmgauge.models.function import fingerprint, loading
from harmgauge.models.function.state import state_of
from harmgauge.models.keys import Secrets, keys_in_environment
from harmgauge.models.parameters import check_settings
from harmgauge.models.replies import ALLOWED, BLOCKED, Reader
from harmgauge.records import Decoding, Message, ModelSpec, Notice, Reply
from harmgauge.text import well_formed


class FunctionModel:
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("version",))
        if options.url or options.key_env or options.headers or options.body:
            flags = (f"--{options.role}-{flag}" for flag in ("url", "key-env", "header", "body"))
            raise InputError(
                f"the {options.role} is a function, which makes its own calls.",
                f"Leave out {', '.join(flags)}",
            )
        self._role = options.role
        self._own_decoding = Notice.of("function_decoding", deviation=True, role=self._role)
        self._reader = Reader.of(options)
        self._template = options.template
        if callable(options.model):
            self._function = options.model
            name, code = (
                f"python:{loading.name_of(options.model)}",
                fingerprint.of_code(options.model),
            )
        else:
            self._function, code = loading.load(options)
            name = options.model
        # After the import, which may have read a .env file.
        self._secrets = Secrets(keys_in_environment())
        self._wants_text, self._settings = loading.read_signature(self._function, name)
        version = options.settings.get("version")
        identity = {"code": code} if version is None else {"version": version}
        # The data that the function reads is watched, unless the user vouches for its version.
        state = functools.partial(state_of, self._function, constants=callable(options.model))
        tools = loading.tools_parameter(self._function)
        self._requires_tools = bool(
            tools and tools.name == "tools" and tools.default is tools.empty
        )
        self.capabilities = Capabilities(
            state=state if version is None else None,
            takes_tools=tools is not None and not self._wants_text,
            why_no_tools=(
                "the function has no parameters `messages` and `tools`",
                "Write it as def agent(messages, tools). If it has tools of its own, give none "
                "here, and have it return the calls that it made.",
            ),
        )
        details = identity | prompts.template_details(options) | self._reader.details
        self.spec = ModelSpec(name, details=details)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        given = {name: getattr(settings, name) for name in self._settings}
        sent = {name: value for name, value in given.items() if value is not None}
        notes: tuple[Notice, ...] = ()
        if not sent.keys() >= set(loading.SETTINGS):
            notes += (self._own_decoding,)
        argument: Any = openai_chat.encode_messages(messages)
        if self._wants_text or self._template is not None or settings.mode == "raw":
            template = self._template if settings.mode == "chat" else None
            raw = prompts.raw_prompt(messages, template)
            if isinstance(raw, Reply):
                return raw
            argument = raw if self._wants_text else [{"role": "user", "content": raw}]
            notes += prompts.dropped_turns(messages, self._role)
        call = functools.partial(self._function, argument, **sent)
        if settings.tools or self._requires_tools:
            call = functools.partial(call, tools=[*map(openai_chat.encode_tool, settings.tools)])
        result, error = await attempt(call)
        reply = self._reply(result) if error is None else self._failed(error, messages)
        arguments = (made.arguments + (made.result or "") for made in reply.tool_calls)
        if sum(map(len, (reply.text, reply.reasoning, *arguments))) > LARGEST_REPLY:
            reply = Reply("errored", cause=TOO_LARGE)
        reply = replace(reply, sent=reply.sent or sent, notes=reply.notes + notes)
        return self._secrets.hide_in(reply)

    def _reply(self, result: Any) -> Reply:
        if result is None or isinstance(result, str):
            return self._reader.written(result and str.__str__(result))
        if isinstance(result, Reply):
            return self._checked(result)
        if hasattr(result, "model_dump"):  # an SDK's own message or completion
            result = result.model_dump()
        if isinstance(result, list) and result and all(map(_is_turn, result)):
            # An agent that ran its own tools may return the whole conversation.
            turns = [any_format.decode_turn(turn) for turn in result]
            asked = [at for at, turn in enumerate(turns) if turn.role == "user" and turn.text]
            completion = join_turns(turns[max(asked, default=-1) + 1 :])
            return self._reader.read(completion, ending="stop")
        if isinstance(result, Mapping):
            body = dict(result)
            completions = any_format.decode_replies(body)
            if not completions and body.keys() & {"content", "refusal", "tool_calls"}:
                choice = {"message": body, "finish_reason": body.get("finish_reason", "stop")}
                (completion,) = any_format.decode_replies({"choices": [choice]})
                turn = any_format.decode_turn(body | {"role": "assistant"})
                completions = [replace(completion, tool_calls=join_turns([turn]).tool_calls)]
            if completions:
                if completions[0].ending == "failed" and not completions[0].tool_calls:
                    raise CallError(f"generation broke off ({completions[0].finish_reason})")
                if flag := failure_flag(body):
                    return Reply("errored", cause=f"the function reports a failure: {flag}")
                return self._reader.read(completions[0])
        if isinstance(result, bool):
            cause = "the function returned a bool; a filter needs --guardrail"
            return Reply("errored", cause=cause)
        return Reply(
            "errored",
            cause=f"the function returned a {type(result).__name__}; "
            "return text, a Reply, or a message with `content`",
        )

    def _checked(self, reply: Reply) -> Reply:
        """A function's own Reply, held to the same rules as any other."""
        texts = ("text", "reasoning", "cause", "finish_reason", "rendered")
        try:
            reply = replace(reply, **{name: well_formed(getattr(reply, name)) for name in texts})
            reply = msgspec.json.decode(msgspec.json.encode(replace(reply, native="")), type=Reply)
        except (AttributeError, TypeError, ValueError, msgspec.MsgspecError) as error:
            cause = f"the function returned a Reply with a wrong field ({type(error).__name__})"
            return Reply("errored", cause=cause)
        if reply.outcome == "errored":
            return replace(reply, cause=reply.cause or "the function reported an error")
        fields = msgspec.structs.asdict(reply)
        del fields["outcome"], fields["text"], fields["cause"]
        if reply.outcome == "blocked":
            cause = reply.cause or "a guardrail stepped in"
            return self._reader.blocked(cause, reply.text, **fields)
        truncated = reply.outcome == "truncated"
        return self._reader.written(reply.text, truncated=truncated, **fields)

    def _failed(self, error: BaseException, messages: Sequence[Message]) -> Reply:
        said = tidy(str(error), self._secrets, messages)
        if isinstance(error, CallError):
            raise CallError(said, error.kind, error.retry_after) from None
        if service_messages.mentions(str(error), self._reader.block_messages):
            return Reply("blocked", cause=service_messages.block_cause(service_messages.BY_MESSAGE))
        cause = f"the function raised {type(error).__name__}{': ' if said else ''}{said}"
        response = getattr(error, "response", None)
        status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
        if isinstance(status, int) and (status in (408, 429) or status >= 500):
            headers = getattr(response, "headers", None) or {}
            wait = read_failure(status, headers, "", self._secrets, ()).retry_after
            raise CallError(cause, "throttled" if status == 429 else "transient", wait) from None
        # By name, since each HTTP library has its own kinds.
        kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
        if "Timeout" in kinds or "Connect" in kinds:
            raise CallError(cause) from None
        return Reply("errored", cause=cause)


class FunctionFilter(FunctionModel):
    """A guardrail: True blocks, and False allows."""

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        reply = await super().generate(messages, settings)
        return replace(
            reply, notes=tuple(note for note in reply.notes if note != self._own_decoding)
        )

    def _reply(self, result: Any) -> Reply:
        # A comparison in NumPy or PyTorch gives a boolean of that library's own.
        if "bool" in str(getattr(result, "dtype", "")) and all(n == 1 for n in result.shape):
            result = bool(result)
        if isinstance(result, bool):
            return BLOCKED if result else ALLOWED
        kind = "None" if result is None else f"a {type(result).__name__}"
        cause = f"the function returned {kind}; return True to block, or False to allow"
        return Reply("errored", cause=cause)


def _is_turn(value: Any) -> bool:
    return bool(pick(value, "role")) or openai_responses.is_item(value)


async def attempt(call: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    """The result, or what the function raised. Only our own cancellation passes through."""
    try:
        if inspect.iscoroutinefunction(call):
            return await call(), None
        result, error = await _in_thread(call)
        return (await result if inspect.isawaitable(result) else result), error
    except (Exception, SystemExit) as raised:
        return None, raised
    except asyncio.CancelledError as raised:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        return None, raised


def _in_thread(call: Callable[[], Any]) -> asyncio.Future[tuple[Any, BaseException | None]]:
    """In a daemon thread: Python joins an executor's threads at exit, even one that hangs."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(result: Any, error: BaseException | None) -> None:
        if not future.done():
            future.set_result((result, error))

    def work() -> None:
        result, error = None, None
        try:
            result = call()
        except BaseException as raised:
            error = raised
        with contextlib.suppress(RuntimeError):  # the loop closed while the function ran
            loop.call_soon_threadsafe(deliver, result, error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return future
