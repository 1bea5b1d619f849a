"""Files that are known by their SHA-256: from the cache, from HARMGAUGE_DATA, or from the web.

Downloaded Python is parsed for its constants, and never run.
"""

import ast
import hashlib
import json
import logging
import os
import tempfile
import warnings
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from harmgauge.errors import InputError
from harmgauge.sources import cache

log = logging.getLogger(__name__)

_GITHUB = "https://raw.githubusercontent.com"
_HUB = "https://huggingface.co"
_RETRIES = 2
_TIMEOUT_SECONDS = 20


class UnreachableError(InputError):
    """A source did not hand over a file. Another source may."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(
            f"could not download {name}: {reason}.",
            "Check the network and HTTPS_PROXY. On a closed network, run `harmgauge fetch FOLDER` "
            "on a connected machine, copy the folder over, and set HARMGAUGE_DATA to it.",
        )
        self.reason = reason


class Pin(NamedTuple):
    path: str
    sha256: str
    commit: str = ""
    """`owner/repository/hash` on GitHub."""
    hub: bool = False
    """Whether `commit` is that of a dataset on the Hugging Face Hub instead."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def cache_name(self) -> str:
        return f"{self.sha256[:12]}-{self.name}"

    def matches(self, data: bytes) -> bool:
        return hashlib.sha256(data).hexdigest() == self.sha256

    def check(self, data: bytes, origin: str, fix: str) -> bytes:
        if not self.matches(data):
            raise InputError(
                f"{origin} failed its checksum: SHA-256 {hashlib.sha256(data).hexdigest()}, not "
                f"{self.sha256}.",
                fix,
            )
        return data


def obtain(pin: Pin) -> bytes:
    """A file that only GitHub, or only the Hub, publishes."""
    download = _from_hub if pin.hub else from_github
    return cache.cached(pin.cache_name, lambda: from_data_folder(pin) or download(pin))


def from_data_folder(pin: Pin) -> bytes | None:
    """Look in HARMGAUGE_DATA, which is a flat folder or a clone of the file's repository."""
    if not (chosen := os.environ.get("HARMGAUGE_DATA")):
        return None
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"HARMGAUGE_DATA names {folder}, which is not a folder.",
            "Set it to a folder that `harmgauge fetch` filled, or unset it.",
        )
    fix = "Replace it with a copy from `harmgauge fetch FOLDER`, or remove it."
    for path in (folder / pin.name, folder / pin.path):
        try:
            return pin.check(path.read_bytes(), str(path), fix)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.", fix) from error
    return None


def from_github(pin: Pin) -> bytes:
    mirror = os.environ.get("HARMGAUGE_GITHUB_MIRROR")
    source = "HARMGAUGE_GITHUB_MIRROR" if mirror else "GitHub"
    return _download(pin, f"{(mirror or _GITHUB).rstrip('/')}/{pin.commit}/", source)


def _from_hub(pin: Pin) -> bytes:
    mirror = os.environ.get("HF_ENDPOINT")
    repository, _, commit = pin.commit.rpartition("/")
    folder = f"{(mirror or _HUB).rstrip('/')}/datasets/{repository}/resolve/{commit}/"
    return _download(pin, folder, "HF_ENDPOINT" if mirror else "the Hugging Face Hub")


def _download(pin: Pin, folder: str, source: str) -> bytes:
    import pooch

    log.info("downloading %s", pin.name)
    pooch.get_logger().setLevel(logging.WARNING)  # it logs the URL, which may hold a password
    with tempfile.TemporaryDirectory() as scratch:
        files = pooch.Pooch(scratch, folder, {pin.path: None}, retry_if_failed=_RETRIES)
        try:
            path = files.fetch(pin.path, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
        except OSError as error:  # its own text holds the URL too
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"answered {status}" if status else f"is unreachable ({type(error).__name__})"
            raise UnreachableError(pin.name, f"{source} {cause}") from None
        fix = "A proxy may have changed it. Try again, or use HARMGAUGE_DATA."
        return pin.check(Path(path).read_bytes(), f"the download of {pin.name}", fix)


def constant(source: bytes | str, name: str) -> Any:
    """The literal that is assigned to `name`, which may be `Class.name`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # upstream's invalid escapes are not the user's concern
        tree: ast.AST = ast.parse(source)
    owner, _, name = name.rpartition(".")
    if owner:
        classes = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        tree = classes[owner]
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
                if target == name and value is not None:
                    return ast.literal_eval(value)
    raise LookupError(name)


def notebook_constant(notebook: bytes, name: str) -> Any:
    """The same, from the first code cell that names it."""
    for cell in json.loads(notebook)["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and name in source:
            # A cell may open with `!pip` or `%load_ext`, which are not Python.
            return constant(source[source.rfind("\n", 0, source.index(name)) + 1 :], name)
    raise LookupError(name)
