"""The frame of a page: its own styles and script inline, and a policy that allows nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import htpy as h
import msgspec
from markupsafe import Markup

BASE_STYLE = Path(__file__).with_name("base.css")


class Frame:
    def __init__(
        self, styles: Sequence[Path], script: Path | None = None, *, connect: bool = False
    ) -> None:
        """With `connect`, the script may call the server that the page came from."""
        self._style = "".join(path.read_text(encoding="utf-8") for path in (BASE_STYLE, *styles))
        self._script = script.read_text(encoding="utf-8") if script else ""
        rules = ["default-src 'none'", "base-uri 'none'", "form-action 'none'", "img-src data:"]
        rules.append(f"style-src {_hash(self._style)}")
        if self._script:
            rules += [f"script-src {_hash(self._script)}", "require-trusted-types-for 'script'"]
        if connect:
            rules.append("connect-src 'self'")
        self.policy = "; ".join(rules)

    def page(self, title: str, body: h.Node) -> str:
        head = h.head[
            h.meta(charset="utf-8"),
            h.meta(http_equiv="Content-Security-Policy", content=self.policy),
            h.meta(name="viewport", content="width=device-width, initial-scale=1"),
            h.meta(name="referrer", content="no-referrer"),
            h.meta(name="color-scheme", content="light dark"),
            h.title[title],
            h.link(rel="icon", href="data:,"),
            h.style[Markup(self._style)],
        ]
        script = h.script(type="module")[Markup(self._script)] if self._script else None
        return f"{h.html(lang='en')[head, h.body[body, script]]}\n"


def script_json(value: object) -> bytes:
    """JSON with no `<`, so that nothing in it can end its script element."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
