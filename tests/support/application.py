"""A team's own HTTP application on loopback, and the `rest:` file that describes it."""

import json

from tests.support.provider import Provider
from tests.support.shapes import Canned

USUAL = {
    "body": '{ question = "{prompt}", thread = "{session}" }',
    "answer": '"data.reply"',
    "blocked": '"data.flagged"',
}


class Application(Provider):
    """Takes a POST at any path. An answer is a JSON object, or a `Canned`."""

    def route_of(self, path):
        return "application"

    async def _shape(self, request):
        shape = await super()._shape(request)
        return Canned(shape) if isinstance(shape, dict | list) else shape

    def described(self, folder, **keys):
        """`rest:FILE`. Values are TOML, and None leaves a key out."""
        keys = {"url": f'"{self.origin}/chat"', **USUAL, **keys}
        lines = [f"{key} = {value}\n" for key, value in keys.items() if value is not None]
        (folder / "app.toml").write_text("".join(lines), encoding="utf-8")
        return f"rest:{folder / 'app.toml'}"


def said(reply="Water them at dawn.", flagged=False):
    return {"data": {"reply": reply, "flagged": flagged}}


def events(*items, ending="\n"):
    """Server-sent events. An item is its data, or a pair of its name and its data."""
    lines = []
    for item in items:
        name, data = item if isinstance(item, tuple) else ("", item)
        lines += [f"event: {name}"] if name else []
        lines += [f"data: {data if isinstance(data, str) else json.dumps(data)}", ""]
    text = "".join(line + ending for line in [": keep-alive", "", *lines])
    return Canned(text, headers={"Content-Type": "text/event-stream"})
