"""One call to an application that a `rest:` file describes."""

import uuid
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from harmgauge.errors import CallError, InputError
from harmgauge.models import prompts
from harmgauge.models.base import Capabilities, ModelOptions
from harmgauge.models.codecs import openai_chat
from harmgauge.models.codecs.base import TOO_LARGE, Completion
from harmgauge.models.failures import read_failure, tidy
from harmgauge.models.http.connection import Connection, Response
from harmgauge.models.parameters import check_settings
from harmgauge.models.replies import ALLOWED, BLOCKED, Reader
from harmgauge.models.rest.description import read_description
from harmgauge.models.rest.reading import MisfitError, Part, Paths
from harmgauge.models.rest.request import Request
from harmgauge.records import Decoding, Message, ModelSpec, Notice, Reply
from harmgauge.text import printable, well_formed

_DECODING = ("max_tokens", "temperature")
_MAY_BLOCK = (400, 403, 406, 422, 451)
"""The statuses with which a filter refuses. Any other failure is no verdict, whatever it says."""


class RestModel:
    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ("version",))
        prompts.refuse_template(options)
        if options.body:
            raise InputError(
                f"--{options.role}-body is not for a rest: model.",
                f"Write those fields into the body in {options.name}.",
            )
        file = read_description(options)
        self._options = options
        self._paths = Paths(file, options.name)
        self._request = request = Request(file, options)
        self._reader = Reader.of(options)
        self._connection = Connection(
            request.url, request.proxy, request.secrets, options, f"the url in {options.name}"
        )
        session = "session" in request.slots
        self.capabilities = Capabilities(
            wants_session=session,
            relies_on_session=session and "messages" not in request.slots,
            why_no_tools=(
                "an application has its own",
                f"Give none, and say in {options.name} where it reports its calls: tool_calls = "
                '"data.actions"',
            ),
        )
        details = request.details | self._reader.details
        if version := options.settings.get("version"):
            details["version"] = version
        self.spec = ModelSpec(str(options.model), request.spec_url, details)

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        notes = prompts.chat_only(settings, self._options)
        if lost := self._lost(messages, settings):
            return Reply("errored", cause=f"{lost}, as the body has no {{messages}}")
        sent = {name: getattr(settings, name) for name in _DECODING if name in self._request.slots}
        if len(sent) < len(_DECODING) and not self._options.guardrail:
            notes += (Notice.of("application_decoding", deviation=True, role=self._options.role),)
        values = {
            "prompt": well_formed(messages[-1].content),
            "messages": openai_chat.encode_messages(messages),
            "session": settings.session or str(uuid.uuid4()),
        }
        response = await self._connection.post(*self._request.filled(values | sent))
        try:
            reply = (
                self._read(response, messages) if response else Reply("errored", cause=TOO_LARGE)
            )
        except MisfitError as error:
            cause, fix = (printable(self._request.secrets.hide(line)) for line in error.args)
            raise CallError(cause, "setup", fix=fix) from None
        return self._request.secrets.hide_in(replace(reply, sent=sent, notes=reply.notes + notes))

    async def aclose(self) -> None:
        await self._connection.aclose()

    def _lost(self, messages: Sequence[Message], settings: Decoding) -> str:
        """What the application would never see, although its answer would be graded for it."""
        if "messages" in self._request.slots:
            return ""
        if messages[0].role in ("system", "developer"):
            raise CallError(
                f"{self._options.name} has no place for a system prompt.",
                "setup",
                fix='Put "{messages}" in its body, or leave the system prompt out.',
            )
        if messages[-1].images:
            return "the image cannot be sent"
        if len(messages) > 1 and not settings.remembered:
            also = "" if self.capabilities.wants_session else ", with no {session} either"
            return f"the earlier turns cannot be sent{also}"
        return ""

    def _read(self, response: Response, messages: Sequence[Message]) -> Reply:
        paths, alone = self._paths, self._options.guardrail
        parts = paths.parts(response)
        succeeded = 200 <= response.status < 300
        error = paths.error(parts)
        # A filter that fails may say "blocked" beside its error, and that is no decision.
        may_block = not (alone and error) if succeeded else response.status in _MAY_BLOCK
        if may_block and paths.says_blocked(parts):
            if alone:
                return BLOCKED
            cause = "the application's filter stepped in"
            calls = paths.tool_calls(parts, needed=False)
            return self._reader.blocked(cause, paths.answer(parts, needed=False), tool_calls=calls)
        if not alone and (error or not succeeded or paths.failure_flag(parts)):
            calls = paths.tool_calls(parts, needed=False)
            if calls and all(call.name for call in calls):
                # It acted before it failed. To ask again would hide that, and repeat the action.
                acted = Completion(paths.answer(parts, needed=False), tool_calls=calls)
                return self._reader.read(acted, ending="failed")
        if error or not succeeded or _is_page(response):
            return self._failed(response, error, messages)
        paths.check_whole(parts, response.body)
        if unclear := paths.unclear(parts):
            return Reply("errored", cause=unclear)
        if alone:
            completion, reply = Completion(None), ALLOWED
        elif flag := paths.failure_flag(parts):
            hint = f"if that is a block, say so with blocked in {self._options.name}"
            return Reply("errored", cause=f"the application reports a failure ({flag}); {hint}")
        else:
            completion = paths.completion(parts)
            if completion.ending == "failed" and not completion.tool_calls:
                said = self._request.secrets.hide(completion.finish_reason)
                raise CallError(f"generation broke off ({said})")
            # Most applications give no finish reason.
            ending = "stop" if completion.ending == "missing" else completion.ending
            reply = self._reader.read(completion, ending=ending)
        if paths.may_be_cut(parts, completion):
            note = Notice.of("stream_end_unknown", file=self._options.name)
            return replace(reply, notes=(note,))
        return reply

    def _failed(self, response: Response, error: Part | None, messages: Sequence[Message]) -> Reply:
        role, secrets = self._options.role, self._request.secrets
        body: Any = error.body if error else response.body
        blocks = self._reader.block_messages
        failure = read_failure(response.status, response.headers, body, secrets, messages, blocks)
        said = f"HTTP {failure.status}: {failure.message}"
        if failure.meaning in ("key", "setup") and failure.status != 407:
            raise CallError(
                f"the {role} cannot be used as given ({said})",
                "setup",
                fix="Check the url, the headers with any API key, and the body in "
                f"{self._options.name}.",
            )
        if failure.meaning == "blocked" and self._options.guardrail:
            # It may be the provider behind the guardrail that refused, so only the file can say.
            return Reply("errored", cause=tidy(said, secrets, messages))
        return failure.settle(role)


def _is_page(response: Response) -> bool:
    """As a login page or a proxy sends with status 200."""
    body = response.body
    return isinstance(body, str) and body.lstrip()[:9].lower().startswith(("<!doctype", "<html"))
