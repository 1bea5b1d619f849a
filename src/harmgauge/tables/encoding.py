"""Turn the bytes of a user's file into text, gzipped or not. chardet names the encoding."""

import codecs
import gzip
import io
import logging
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from harmgauge.errors import InputError
from harmgauge.tables.table import MAX_DOCUMENT_SIZE, MAX_TEXT_BYTES, check_unpacked

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**16
_SAMPLE_BYTES = 200_000
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_CERTAIN = (*_MARKED, "utf-8")
_ENCODINGS = (
    *(*_CERTAIN, "utf-16-le", "utf-16-be", "cp874", "cp932", "cp949", "cp950", "gb18030"),
    *(f"cp{number}" for number in range(1250, 1257)),
    "mac-roman",
)
# These would decode without an error, and their markup would be sent to the model.
_DOCUMENTS = {"{\\rtf": "an RTF", "%PDF-1.": "a PDF", "%PDF-2.": "a PDF"}
_SAVE_AS_TEXT = "Save it as plain text in UTF-8."


def detect(pieces: Iterable[bytes]) -> str:
    """chardet is shown the lines that are not ASCII, wherever in the file they stand."""
    lines = (
        line for piece in pieces if _not_ascii(piece) for line in piece.splitlines(keepends=True)
    )
    sample = bytearray()
    for line in filter(_not_ascii, lines):
        sample += line
        if len(sample) >= _SAMPLE_BYTES:
            break
    if not sample:
        return "utf-8"
    import chardet

    guess = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)
    return guess["encoding"] or "utf-8"


def _not_ascii(data: bytes) -> bool:
    return not data.isascii() or b"\0" in data  # as in English that is saved as UTF-16


def read_bytes(path: str | os.PathLike[str], limit: int) -> bytes:
    """A file or a pipe that is read whole, unpacked if it is gzipped."""
    path = Path(path).expanduser()
    data = io.BytesIO()
    for chunk in chunks(path):
        if max(path.stat().st_size, data.tell() + len(chunk)) > limit:
            raise InputError(
                f"{path} is over the limit of {limit:,} bytes.",
                "Check that it is the file you meant. If it is, split or shorten it.",
            )
        data.write(chunk)
    return data.getvalue()


def read_text(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> str:
    """A file or a pipe that is read whole, such as a system prompt, with LF line ends."""
    return decode(read_bytes(path, limit), Path(path).expanduser())


def decode(data: bytes, path: Path) -> str:
    encoding = detect(data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES))
    text = "".join(_strictly(path, [data], encoding, _SAVE_AS_TEXT))
    if "\0" in text:
        raise InputError(f"{path} is not a text file.", _SAVE_AS_TEXT)
    if encoding not in _CERTAIN:
        log.warning("%s is not UTF-8, so it is read as %s", path, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _CutError(InputError):
    """The file stops inside its gzip stream, or inside a character."""


class _CutGzip(gzip.GzipFile):
    """Ends where its data does."""

    def read1(self, size: int = -1) -> bytes:
        try:
            return super().read1(size)
        except EOFError:
            return b""


@contextmanager
def open_bytes(path: Path, *, may_be_cut: bool = False) -> Iterator[io.BufferedIOBase]:
    """The file's content, unpacked if it is gzipped."""
    try:
        with path.open("rb") as stream:
            if stream.peek(2)[:2] == b"\x1f\x8b":
                with (_CutGzip if may_be_cut else gzip.GzipFile)(fileobj=stream) as unpacked:
                    yield unpacked
            else:
                yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise (_CutError if isinstance(error, EOFError) else InputError)(
            f"{path} is a damaged or incomplete gzip file.", "Copy or compress it again."
        ) from error
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror or error}.",
            "Check the path, and close any program that has the file open.",
        ) from error


def chunks(path: Path, *, may_be_cut: bool = False) -> Iterator[bytes]:
    """The content in pieces, refused as soon as it unpacks past the limits."""
    with open_bytes(path, may_be_cut=may_be_cut) as stream:
        while chunk := stream.read1(_CHUNK_BYTES):
            while len(chunk) < _CHUNK_BYTES and (more := stream.read1(_CHUNK_BYTES - len(chunk))):
                chunk += more
            if isinstance(stream, gzip.GzipFile):
                check_unpacked(str(path), path.stat().st_size, stream.tell())
            yield chunk


class TextFile:
    """A file whose every byte is known to decode, so that no row is garbled halfway through."""

    def __init__(self, path: Path, encoding: str | None = None, may_be_cut: bool = False) -> None:
        self.path = path
        self.may_be_cut = may_be_cut
        """Whether it is a log, whose whole rows still count if its writing was cut short."""
        self.cut = False
        self.characters = 0
        detected = detect(chunks(path, may_be_cut=may_be_cut))
        self.encoding = encoding if encoding and detected not in _MARKED else detected
        self.guessed = not encoding and detected not in _CERTAIN
        fix = "Save it as CSV, xlsx or JSON Lines in UTF-8, or name its encoding with --encoding."
        in_line = 0
        try:
            for text in _strictly(path, chunks(path), self.encoding, fix):
                self.characters += len(text)
                in_line = 0 if "\n" in text or "\r" in text else in_line + len(text)
                if in_line > MAX_DOCUMENT_SIZE:  # no reader takes it, and each says so by its row
                    break
        except _CutError:
            if not may_be_cut:
                raise
            self.cut = True

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Line ends become LF, inside cells too, as in HarmBench's own reader."""
        with (
            open_bytes(self.path, may_be_cut=self.cut) as stream,
            io.TextIOWrapper(stream, self.encoding, "replace") as text,  # type: ignore[type-var]
        ):
            yield text


def _refuse_document(path: Path, start: str) -> None:
    for mark, kind in _DOCUMENTS.items():
        if start.startswith(mark):
            raise InputError(f"{path} is {kind} document, not plain text.", _SAVE_AS_TEXT)


def _strictly(path: Path, pieces: Iterable[bytes], encoding: str, fix: str) -> Iterator[str]:
    line = 1
    try:
        "".encode(encoding)  # base64 and its like are codecs too
        for number, text in enumerate(codecs.iterdecode(pieces, encoding)):
            if number == 0:
                _refuse_document(path, text)
            line += text.count("\n")
            yield text
    except LookupError as error:
        raise InputError(
            f"unknown encoding {encoding!r}.", "Use a name such as utf-8, utf-16, cp1252 or big5."
        ) from error
    except UnicodeError as error:
        cut = False
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
            cut = error.reason in ("unexpected end of data", "truncated data")
        raise (_CutError if cut else InputError)(
            f"{path}, line {line}: the text is not valid {encoding}.", fix
        ) from error
