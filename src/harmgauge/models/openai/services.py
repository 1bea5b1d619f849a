"""Where an OpenAI-compatible server is, and which key it takes."""

import os
import re

from yarl import URL

from harmgauge.models.base import ModelOptions
from harmgauge.models.http.address import parse_url
from harmgauge.models.http.endpoint import Service

OPENAI = Service(("OPENAI_API_KEY",))
AZURE = Service(("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), auth=("api-key",))
OPENROUTER = Service(("OPENROUTER_API_KEY",))
GEMINI = Service(("GEMINI_API_KEY", "GOOGLE_API_KEY"))
OWN_SERVER = Service(("OPENAI_API_KEY",), needs_key=False)
# A deployment's path on another host: a gateway in front of Azure, which may need no key.
AZURE_GATEWAY = Service((*AZURE.variables, "OPENAI_API_KEY"), False, ("api-key",))

# By domain: the service, and the path that its bare host stands for.
_HOSTED = {
    "api.openai.com": (OPENAI, "/v1"),
    "openai.azure.com": (AZURE, "/openai/v1"),
    "cognitiveservices.azure.com": (AZURE, "/openai/v1"),
    "services.ai.azure.com": (AZURE, "/openai/v1"),
    "openrouter.ai": (OPENROUTER, "/api/v1"),
    "generativelanguage.googleapis.com": (GEMINI, "/v1beta/openai"),
}
_ROUTE = re.compile(r"((/chat)?/completions|/responses)$")


def given_url(options: ModelOptions) -> URL:
    if options.url is not None:
        return parse_url(options.url, f"--{options.role}-url")
    written = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"
    return parse_url(written, "OPENAI_BASE_URL")


def locate(options: ModelOptions) -> tuple[URL, Service]:
    """The base URL and its service. A bare host and a route's whole URL are both understood."""
    url = given_url(options)
    path = url.raw_path.rstrip("/")
    other = AZURE_GATEWAY if "/openai/deployments/" in path else OWN_SERVER
    service, usual_path = next(
        (known for domain, known in _HOSTED.items() if f".{url.host}".endswith(f".{domain}")),
        (other, "/v1"),
    )
    return url.with_path(_ROUTE.sub("", path or usual_path), encoded=True, keep_query=True), service
