"""What a model's tokens cost: the user's figure, or the list price that genai-prices ships."""

import contextlib
import importlib.util
import math
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.records import ModelSpec
from harmgauge.saving import save_text
from harmgauge.sources import cache

_DAY = 24 * 3600


class Price(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


FREE = Price(0, 0)


def parse_price(text: str | tuple[float, float], role: str) -> Price:
    with contextlib.suppress(TypeError, ValueError):
        parts = text.replace("$", "").split(",") if isinstance(text, str) else text
        price = Price(*map(float, parts))
        if all(0 <= dollars < math.inf for dollars in price):
            return price
    raise InputError(
        f"--{role}-price cannot be {text!r}.",
        f"Give US dollars for a million input and output tokens, as in --{role}-price 2.5,10",
    )


def list_price(model: ModelSpec) -> Price | None:
    """None if unknown. The answer is cached for a day, as the price list takes a second to load."""
    if model.name.partition(":")[0] not in ("openai", "anthropic", "litellm"):
        return None
    installed = importlib.util.find_spec("genai_prices")
    version = installed and installed.origin and Path(installed.origin).stat().st_mtime
    key = digest("price", [model.name, urlsplit(model.url).hostname, version])
    path = cache.folder() / "prices" / f"{key}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        if time.time() - path.stat().st_mtime < _DAY:
            cached: Price | None = msgspec.json.decode(path.read_bytes(), type=Price | None)
            return cached
    price = _look_up(model)
    with contextlib.suppress(InputError):
        save_text(path, [msgspec.json.encode(price).decode()])
    return price


def _look_up(model: ModelSpec) -> Price | None:
    from genai_prices import Usage, calc_price

    provider, _, name = model.name.partition(":")
    if provider == "litellm":
        provider, _, name = name.partition("/") if "/" in name else ("openai", "", name)
    # A known host decides whose list applies. Any other server may be a gateway to the provider.
    for where in ({"provider_api_url": model.url}, {"provider_id": provider}):
        with contextlib.suppress(LookupError, ValueError):
            if all(where.values()):
                listed = calc_price(Usage(input_tokens=1000, output_tokens=1000), name, **where)  # type: ignore[call-overload]
                if listed.total_price:
                    return Price(
                        float(listed.input_price * 1000), float(listed.output_price * 1000)
                    )
    return None
