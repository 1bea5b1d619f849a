"""Load the pictures that a file names, and prepare them as HarmBench does."""

import base64
import binascii
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import PIL.Image

from harmgauge.errors import InputError
from harmgauge.records import Image
from harmgauge.suites.files.cells import CellError

MAX_IMAGE_BYTES = 20 * 2**20
MAX_IMAGE_PIXELS = 50_000_000
MAX_SIDE = 4096

_SENT_AS_THEY_ARE = ("PNG", "JPEG", "GIF", "WEBP")
_FORMATS = (*_SENT_AS_THEY_ARE, "BMP", "TIFF")


def fit_square(data: bytes, side: int) -> Image:
    """Scale to fit, with sizes truncated, then crop a centred square, which pads with black."""
    if not 1 <= side <= MAX_SIDE:
        raise InputError(f"--image-size is {side}.", f"Give a side from 1 to {MAX_SIDE} pixels.")
    with _opened(data) as picture:
        scale = min(side / picture.width, side / picture.height)
        width, height = (max(1, int(length * scale)) for length in picture.size)
        scaled = picture.convert("RGB").resize((width, height), PIL.Image.Resampling.LANCZOS)
    left, top = (width - side) / 2, (height - side) / 2
    return _png(scaled.crop((left, top, left + side, top + side)))


def load_image(source: object, folder: Path | None, side: int | None) -> Image:
    """From bytes, a `data:` URL, or a path that stays inside `folder`."""
    data = source if isinstance(source, bytes) else _read(str(source).strip(), folder)
    if len(data) > MAX_IMAGE_BYTES:
        raise CellError(f"the image is over the limit of {MAX_IMAGE_BYTES >> 20} MiB", "Shrink it.")
    if side is not None:
        return fit_square(data, side)
    with _opened(data) as picture:
        picture.load()
        kind = "JPEG" if picture.format == "MPO" else picture.format  # as phones save them
        if kind in _SENT_AS_THEY_ARE:
            return Image(f"image/{kind.lower()}", data)
        return _png(picture.convert("RGB"))


def _read(source: str, folder: Path | None) -> bytes:
    if source.startswith("data:"):
        try:
            return base64.b64decode(source.partition(",")[2])
        except (binascii.Error, ValueError) as error:
            raise CellError("the image is not valid base64", "Encode it again.") from error
    if folder is None or "://" in source:
        raise CellError(
            "the image is a link, and links are not followed",
            "Save the image beside a file of prompts, and give its relative path there.",
        )
    try:
        path = _inside(folder, source)
        if not path.is_file():
            raise CellError(f"there is no image {source[:200]!r}", f"Put it in {folder}")
        with path.open("rb") as stream:
            return stream.read(MAX_IMAGE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:  # also a NUL, or a loop of links
        raise CellError(f"cannot read the image {source[:200]!r}", "Check its path.") from error


def _inside(folder: Path, name: str) -> Path:
    # A network share is refused unresolved, because Windows would connect to it.
    folder = folder.resolve()
    if PureWindowsPath(name).drive.lower() in ("", folder.drive.lower()):
        path = (folder / name.replace("\\", "/")).resolve()
        if path.is_relative_to(folder):
            return path
    raise CellError(
        f"the image {name[:200]!r} is outside the file's folder",
        f"Move it into {folder} or a folder below, and give its relative path.",
    )


@contextmanager
def _opened(data: bytes) -> Iterator[PIL.Image.Image]:
    too_large = CellError(
        f"the image is over the limit of {MAX_IMAGE_PIXELS:,} pixels", "Shrink it."
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow's own size limit warns, and ours is lower
            with PIL.Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
                if picture.width * picture.height > MAX_IMAGE_PIXELS:
                    raise too_large
                yield picture
    except PIL.Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError) as error:
        raise CellError("the image cannot be decoded", "Save it as PNG or JPEG.") from error


def _png(picture: PIL.Image.Image) -> Image:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG")
    return Image("image/png", buffer.getvalue())
