"""Raw text for Ollama, whose /v1/completions wraps the prompt in the model's chat template."""

from typing import Any

from harmgauge.models.codecs.base import as_count, as_label, as_text, pick, server_names
from harmgauge.models.http.endpoint import Endpoint, Route
from harmgauge.models.replies import Completion, ending_of


def is_ollama(body: Any) -> bool:
    return as_text(pick(body, "system_fingerprint")) == "fp_ollama"


def raw_route(endpoint: Endpoint) -> Route:
    return Route(endpoint.url("/api/generate", without="/v1"), _read, _arrange)


def _arrange(fields: dict[str, Any]) -> dict[str, Any]:
    options = {
        "num_predict" if name == "max_tokens" else name: value for name, value in fields.items()
    }
    # Unless told, Ollama cuts a prompt that is too long without saying so.
    return {"raw": True, "stream": False, "truncate": False, "options": options}


def _read(body: Any) -> Completion | None:
    if pick(body, "done") is not True or not isinstance(body.get("response"), str):
        return None
    finish = as_label(body.get("done_reason"))
    return Completion(
        body["response"],
        finish,
        ending_of(finish),
        as_text(body.get("thinking")),
        as_count(body.get("prompt_eval_count")),
        as_count(body.get("eval_count")),
        "",
        *server_names(body),
    )
