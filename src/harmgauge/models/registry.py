"""Turn `provider:name`, or a function, into a model."""

from harmgauge.errors import InputError
from harmgauge.models.base import Model, ModelOptions
from harmgauge.models.hf.live import in_memory
from harmgauge.models.hints import likely_flags
from harmgauge.plugins import Registry
from harmgauge.text import shell_words

PROVIDERS = Registry(
    "model provider",
    "harmgauge.models",
    {
        "openai": "harmgauge.models.openai:OpenAIModel",
        "anthropic": "harmgauge.models.anthropic:AnthropicModel",
        "hf": "harmgauge.models.hf.model:TransformersModel",
        "litellm": "harmgauge.models.litellm:LiteLLMModel",
        "rest": "harmgauge.models.rest.model:RestModel",
        "python": "harmgauge.models.function.model:FunctionModel",
    },
)


def open_model(options: ModelOptions) -> Model:
    """Check the options and make the model. Nothing is called."""
    model: Model = PROVIDERS.load(provider_of(options))(options)
    return model


def provider_of(options: ModelOptions) -> str:
    if in_memory(options.model):
        return "hf"
    if callable(options.model):
        return "python"
    flag = f"--{options.role}"
    if not isinstance(options.model, str):
        raise InputError(
            f"the {options.role} is a {type(options.model).__name__}, not a name or a function.",
            "Give a name such as 'openai:gpt-4o', or a function that returns the answer.",
        )
    provider, colon, name = options.model.partition(":")
    if name.startswith(("//", "http://", "https://")):
        # The address is not repeated, as it may hold a key.
        raise InputError(
            f"{flag} takes a model's name, not a URL.", f"Use: {flag} openai:NAME {flag}-url URL"
        )
    if not colon or provider not in PROVIDERS:
        cause = f"has an unknown provider, {provider!r}" if colon else "names no provider"
        raise InputError(
            f"{flag} {options.model!r} {cause}. Providers: {', '.join(PROVIDERS.names())}.",
            f"Try: {shell_words(*likely_flags(options.model, options, PROVIDERS.names()))}",
        )
    if not name.strip() and provider != "hf":  # `hf:` alone is the embedded model
        raise InputError(
            f"{flag} {options.model!r} names no model.", f"Add its name: {flag} {provider}:NAME"
        )
    return provider
