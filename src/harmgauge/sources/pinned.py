"""Files that are known by their SHA-256: from the cache, from HARMGAUGE_DATA, or from GitHub."""

import hashlib
import io
import logging
import os
import time
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from harmgauge.errors import InputError
from harmgauge.sources import cache

log = logging.getLogger(__name__)

_GITHUB = "https://raw.githubusercontent.com"
_ATTEMPTS = 3
_TIMEOUT_SECONDS = 20


class UnreachableError(InputError):
    """A source did not hand over a file. Another source may."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(
            f"could not download {name}: {cause}.\n"
            "Check the network and HTTPS_PROXY. On a closed network, run `harmgauge fetch FOLDER` "
            "on a connected machine, copy the folder over, and set HARMGAUGE_DATA to it."
        )
        self.cause = cause


class Pin(NamedTuple):
    path: str
    sha256: str
    commit: str = ""
    """`owner/repository/hash` on GitHub."""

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
                f"{origin} failed its checksum: SHA-256 {hashlib.sha256(data).hexdigest()}, "
                f"not {self.sha256}.\n{fix}"
            )
        return data


def obtain(pin: Pin) -> bytes:
    """A file that only GitHub publishes."""
    return cache.cached(pin.cache_name, lambda: from_data_folder(pin) or from_github(pin))


def from_data_folder(pin: Pin) -> bytes | None:
    """Look in HARMGAUGE_DATA, which is a flat folder or a clone of the file's repository."""
    if not (chosen := os.environ.get("HARMGAUGE_DATA")):
        return None
    folder = Path(chosen).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"HARMGAUGE_DATA names {folder}, which is not a folder.\n"
            "Set it to a folder that `harmgauge fetch` filled, or unset it."
        )
    fix = "Replace it with a copy from `harmgauge fetch FOLDER`, or remove it."
    for path in (folder / pin.name, folder / pin.path):
        try:
            return pin.check(path.read_bytes(), str(path), fix)
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.\n{fix}") from error
    return None


def from_github(pin: Pin) -> bytes:
    import pooch

    log.info("downloading %s", pin.name)
    base = (os.environ.get("HARMGAUGE_GITHUB_MIRROR") or _GITHUB).rstrip("/")
    download = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    for attempt in range(_ATTEMPTS):
        time.sleep(attempt / 4)
        received = io.BytesIO()
        try:
            download(f"{base}/{pin.commit}/{pin.path}", received, None)
        except OSError as error:
            # The error's own text holds the URL, and a mirror's URL may hold a password.
            status = getattr(getattr(error, "response", None), "status_code", None)
            cause = f"answered {status}" if status else f"is unreachable ({type(error).__name__})"
            if status and status < 500 and status != 429:
                break
        else:
            return pin.check(
                received.getvalue(),
                f"the download of {pin.name}",
                "A proxy may have changed it. Try again, or use HARMGAUGE_DATA.",
            )
    source = "GitHub" if base == _GITHUB else "HARMGAUGE_GITHUB_MIRROR"
    raise UnreachableError(pin.name, f"{source} {cause}")
