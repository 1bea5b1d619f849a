"""`litellm:` models: every other provider, through LiteLLM."""

import json
import os
import socket
import warnings
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from harmgauge.errors import CallError, InputError, import_extra
from harmgauge.models import prompts
from harmgauge.models.base import Capabilities, ModelOptions
from harmgauge.models.codecs import openai_chat
from harmgauge.models.codecs.base import LARGEST_REPLY, TOO_LARGE, as_label, pick
from harmgauge.models.failures import Failure, find_error, read_failure
from harmgauge.models.http import address
from harmgauge.models.keys import HOMES, key_is_missing, keys_in_environment, read_key
from harmgauge.models.parameters import (
    Parameters,
    check_settings,
    not_greedy,
    not_sampled,
    plain,
    with_tools,
)
from harmgauge.models.replies import Reader
from harmgauge.records import Decoding, Message, ModelSpec, Reply

# Without these, LiteLLM downloads its price list and its table of Anthropic's beta headers.
_OFFLINE = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS")
# The engine has the retries and the deadline; a dropped field would go unrecorded.
_ONE_ATTEMPT = {"num_retries": 0, "max_retries": 0, "timeout": 86_400, "drop_params": False}


class _Wire:
    """What passed between LiteLLM and the provider in one call, as LiteLLM's logging shows it."""

    def __init__(self) -> None:
        self.request: Any = None
        self.response: Any = None

    def __call__(self, details: dict[str, Any]) -> None:
        if request := pick(details, "additional_args", "complete_input_dict"):
            self.request = _decoded(request)
        self.response = _decoded(details.get("original_response")) or self.response

    @asynccontextmanager
    async def watching(self, provider: str) -> AsyncIterator[dict[str, Any]]:
        """The arguments that make LiteLLM show this call."""
        if provider != "ollama":
            yield {"logger_fn": self}
            return
        # LiteLLM logs no reply of this provider, and calls each one a normal stop.
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler

        client = AsyncHTTPHandler(event_hooks={"response": [self._keep]})
        try:
            yield {"logger_fn": self, "client": client}
        finally:
            await client.close()

    async def _keep(self, response: Any) -> None:
        self.response = _decoded(await response.aread())

    @property
    def lost_temperature(self) -> bool:
        """LiteLLM leaves it out, whatever `drop_params` says, for models that would reject it."""
        if not isinstance(self.request, dict):
            return False
        places = [self.request, *self.request.values()]  # as in Gemini's `generationConfig`
        return all(pick(place, "temperature") is None for place in places)

    @property
    def finish_reason(self) -> str:
        """Ollama's and Bedrock's own, which LiteLLM replaces."""
        return as_label(pick(self.response, "done_reason") or pick(self.response, "stopReason"))


class LiteLLMModel:
    capabilities = Capabilities(takes_tools=True)

    def __init__(self, options: ModelOptions) -> None:
        check_settings(options, ())
        prompts.refuse_template(options)
        if options.proxy or options.ca_bundle:
            raise InputError(
                "LiteLLM makes its own connections, so --proxy and --ca-bundle do not reach it.",
                "Set HTTPS_PROXY and SSL_CERT_FILE instead.",
            )
        url = address.parse_url(options.url, f"--{options.role}-url") if options.url else None
        headers = address.checked_headers(options.headers, f"--{options.role}-header")
        key = read_key(options)
        self._options = options
        self._parameters = Parameters(options)
        self._reader = Reader.of(options)
        self._litellm = _import_litellm()
        self._secrets = address.secrets_of(
            str(options.model),
            url,
            headers,
            self._parameters.body,
            keys=[key, *keys_in_environment()],
        )
        given = {"api_base": options.url, "api_key": key, "extra_headers": headers}
        self._arguments = {name: value for name, value in given.items() if value}
        self._check_model()
        if not key and self._would_send_a_key_elsewhere():
            self._arguments["api_key"] = "none"
        body = self._parameters.without_keys
        self.spec = ModelSpec(
            str(options.model),
            address.without_keys(url, key) if url else "",
            ({"body": body} if body else {})
            | address.routing_details(url, headers)
            | self._reader.details,
        )

    async def generate(self, messages: Sequence[Message], settings: Decoding) -> Reply:
        fallback = prompts.chat_only(settings, self._options)
        while True:
            sent, notes = self._parameters.choose(plain(settings))
            fields: dict[str, Any] = {"sent": sent, "notes": notes + fallback}
            arguments = self._arguments | self._parameters.with_credentials(sent) | _ONE_ATTEMPT
            arguments = with_tools(arguments, settings, openai_chat.encode_tool)
            wire = _Wire()
            try:
                async with wire.watching(self._options.name.partition("/")[0]) as watched:
                    response = await self._litellm.acompletion(
                        model=self._options.name,
                        messages=openai_chat.encode_messages(messages),
                        **arguments | watched,
                    )
            except Exception as error:
                failure = self._failure(error, messages)
            else:
                if "temperature" in sent and wire.lost_temperature:
                    fields["sent"] = {k: v for k, v in sent.items() if k != "temperature"}
                    if sent["temperature"] == 0:
                        fields["notes"] += (not_greedy(self._options.role, "litellm"),)
                    else:
                        fields["notes"] += (not_sampled(self._options.role, "litellm"),)
                return self._reply(response.model_dump(warnings=False), wire, fields)
            if not self._parameters.adapt(failure, sent):
                return failure.settle(self._options.role, **fields)

    async def aclose(self) -> None:
        await self._litellm.close_litellm_async_clients()
        self._litellm.in_memory_llm_clients_cache.flush_cache()

    def _would_send_a_key_elsewhere(self) -> bool:
        """Given no key, LiteLLM sends the provider's usual one to whatever URL it has."""
        body = self._parameters.body
        written = body.get("api_base") or body.get("base_url") or self._options.url
        if not written:
            return False
        _, provider, its_key, _ = self._litellm.get_llm_provider(
            self._options.name, api_base=written
        )
        url = address.parse_url(str(written), f"--{self._options.role}-url")
        if provider.startswith("anthropic"):
            return not HOMES["anthropic"].variables_for(url)
        # A provider with OpenAI's API falls back on OpenAI's key where it has none of its own.
        like_openai = "openai" in provider or provider in self._litellm.openai_compatible_providers
        return like_openai and not its_key and not HOMES["openai"].variables_for(url)

    def _check_model(self) -> None:
        name, role = self._options.name, self._options.role
        try:
            self._litellm.get_llm_provider(name, api_base=self._options.url)
        except self._litellm.BadRequestError:
            raise InputError(
                f"LiteLLM knows no provider for {name!r}.",
                f"Name the provider too, as in --{role} litellm:mistral/mistral-small-latest",
            ) from None
        if self._arguments or self._parameters.holds_a_key:
            return
        # Only a plain key is certain to be needed: cloud providers have other ways to sign in.
        missing = self._litellm.validate_environment(name)["missing_keys"]
        if missing and all(variable.endswith("_API_KEY") for variable in missing):
            key_is_missing(
                f"the {role} {name} needs an API key.",
                f"Set {missing[0]}, or name another variable with --{role}-key-env.",
            )

    def _reply(self, body: dict[str, Any], wire: _Wire, fields: dict[str, Any]) -> Reply:
        if wire.finish_reason and (choice := pick(body, "choices", 0)):
            choice["native_finish_reason"] = wire.finish_reason
        # LiteLLM may put the name that it was asked for in place of the server's.
        served = pick(wire.response, "model") or pick(wire.response, "modelVersion")
        completion = openai_chat.decode_reply(body | ({"model": served} if served else {}))
        if completion is None or completion.ending == "failed":
            finish = completion.finish_reason if completion else "no completion"
            raise CallError(self._secrets.hide(f"generation broke off ({finish})"))
        if len(completion.text or "") + len(completion.reasoning) > LARGEST_REPLY:
            return Reply("errored", cause=TOO_LARGE, **fields)
        return self._secrets.hide_in(self._reader.read(completion, **fields))

    def _failure(self, error: Exception, messages: Sequence[Message]) -> Failure:
        chain = list(_chain(error))
        if any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in chain):
            role = self._options.role
            raise CallError(
                f"cannot connect to the {role}, {self._options.name}.",
                "unreachable",
                fix=f"Check that the server is up, and --{role}-url.",
            ) from None
        status = getattr(error, "status_code", None)
        headers = getattr(error, "litellm_response_headers", None) or {}
        failure = read_failure(
            status if isinstance(status, int) else 500,
            {name.lower(): value for name, value in headers.items()},
            _provider_error(chain) or {"message": str(error)},
            self._secrets,
            messages,
            self._reader.block_messages,
        )
        if isinstance(error, self._litellm.ContentPolicyViolationError):
            return replace(failure, codes=failure.codes | {"content_policy_violation"})
        return failure


def forbid_downloads() -> None:
    """Call this before anything imports LiteLLM, as superred does."""
    for variable in _OFFLINE:
        os.environ.setdefault(variable, "True")


def _import_litellm() -> ModuleType:
    forbid_downloads()
    # Pydantic warns about LiteLLM's own types, as each provider is first used.
    warnings.filterwarnings("ignore", ".*using the `ReadOnly` qualifier", UserWarning)
    litellm = import_extra("litellm", "litellm", "a litellm: model")
    vars(litellm).update(suppress_debug_info=True, telemetry=False)
    return litellm


def _decoded(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str | bytes) else value
    except (ValueError, RecursionError):
        return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _provider_error(chain: list[BaseException]) -> Any:
    """The provider's own error body, whose codes LiteLLM's exception has lost."""
    for cause in reversed(chain):
        try:
            body = json.loads(vars(cause)["response"].text)
        except Exception:  # the attribute is any HTTP library's response, perhaps unread
            continue
        if find_error(body):
            return body
    return None
