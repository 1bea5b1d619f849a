"""What a user most likely meant by a model's name that has no known provider."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from harmgauge.models.base import ModelOptions

_URLS = {
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
    **dict.fromkeys(("azure", "llama.cpp", "llamacpp", "lmstudio", "ollama", "vllm"), "URL"),
}
"""Services with OpenAI's API."""
IN_LITELLM = (
    *("bedrock", "cerebras", "cohere", "databricks", "deepinfra", "deepseek", "fireworks_ai"),
    *("groq", "mistral", "perplexity", "replicate", "sagemaker", "together_ai", "vertex_ai"),
    *("watsonx", "xai"),
)
_OTHER_NAMES = {"aws": "bedrock", "claude": "anthropic", "google": "gemini", "huggingface": "hf"}
_OLLAMA_TAG = re.compile(r"latest|instruct|(\d+x)?[\d.]+[bm]\b", re.IGNORECASE)
_OF_OPENAI = re.compile(r"(ft:|gpt-(?!oss)|chatgpt|o\d|$)")


def likely_flags(written: str, options: ModelOptions, providers: Iterable[str]) -> list[str]:
    """The words to give in place of `--target WRITTEN`, or of another role's flag."""
    model, url = _likely(written, [*providers], is_served=bool(options.url))
    flag = f"--{options.role}"
    return [flag, model, *([f"{flag}-url", url] if url and not options.url else [])]


def _likely(written: str, providers: list[str], *, is_served: bool) -> tuple[str, str]:
    """The model, and its URL if it needs one."""
    first, colon, name = written.partition(":")
    if written.endswith(".toml"):
        return f"rest:{written}", ""
    if first.endswith(".py") or (colon and not is_served and _is_module(first)):
        return f"python:{first}:{name or 'FUNCTION'}", ""
    if not is_served and Path(written[:255] or "NAME").is_dir():
        return f"hf:{written}", ""
    if "/" in first and not is_served:  # at a URL, as OpenRouter's, a slash is part of the name
        first, _, name = written.partition("/")
    else:  # before a slash, these other names are organisations on the Hub
        first = _OTHER_NAMES.get(first.lower(), first)
    if name and not _OLLAMA_TAG.match(name):
        service = _nearest(first, providers)
        if service in _URLS:
            return f"openai:{name}", _URLS[service]
        if service:
            return f"{service}:{name}" if service in providers else f"litellm:{service}/{name}", ""
    if written.startswith("claude"):
        return f"anthropic:{written}", ""
    if "/" in written and not colon and not is_served:
        return f"hf:{written}", ""
    if _OF_OPENAI.match(written):
        return f"openai:{written or 'NAME'}", ""
    return f"openai:{written}", _URLS["gemini"] if written.startswith("gemini") else "URL"


def _nearest(word: str, providers: list[str]) -> str:
    """Only our own providers may be misspelt: mistralai and deepseek-ai are on the Hub."""
    word = word.lower()
    for service in (*_URLS, *IN_LITELLM):
        if word in (service, service.removesuffix("_ai"), service.replace("_", "")):
            return service
    return next(iter(difflib.get_close_matches(word, providers, 1, 0.8)), "")


def _is_module(name: str) -> bool:
    path = Path(*name[:200].split("."))
    return Path(f"{path}.py").is_file() or (path / "__init__.py").is_file()
