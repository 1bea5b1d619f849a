"""Open a user's text file, whatever its encoding, gzipped or not."""

import codecs
import gzip
import io
import logging
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from harmgauge.errors import InputError
from harmgauge.tables.table import MAX_DOCUMENT_CHARACTERS, check_unpacked

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**20
_SAMPLE_BYTES = 2**16
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CODE_PAGES = "cp1250 cp1251 cp1253 cp1255 cp1256 cp874 cp932 gb18030 cp949 cp950"
_SAVE_AS_UTF8 = "Save it as UTF-8, or name its encoding with --encoding, as in --encoding cp1251"


def read_text(path: str | os.PathLike[str], limit: int = MAX_DOCUMENT_CHARACTERS) -> str:
    """A small text file, such as a system prompt, with no byte-order mark and LF line ends."""
    path = Path(path).expanduser()
    if path.is_fifo():  # as in `<(command)`, which can be read only once
        with tempfile.TemporaryDirectory() as scratch, open_bytes(path) as pipe:
            copy = Path(scratch, path.name)
            copy.write_bytes(pipe.read())
            return read_text(copy, limit)
    file = TextFile(path)
    if file.guessed:
        log.warning("%s is not UTF-8, so it is read as %s", path, file.encoding)
    with file.open() as stream:
        text = stream.read(limit + 1)
    if len(text) > limit:
        raise InputError(f"{path} is over the limit of {limit:,} characters.\nCheck the path.")
    return text


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's content, unpacked if it is gzipped."""
    try:
        with path.open("rb") as stream:
            if stream.peek(2)[:2] == b"\x1f\x8b":
                with gzip.GzipFile(fileobj=stream) as unpacked:
                    yield unpacked
            else:
                yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} is a damaged or incomplete gzip file.\nCopy or compress it again."
        ) from error
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror or error}.\n"
            "Check the path, and close any program that has the file open."
        ) from error


def chunks(path: Path) -> Iterator[bytes]:
    """The content in pieces, refused as soon as it unpacks past the limits."""
    with open_bytes(path) as stream:
        total = 0
        while chunk := stream.read(_CHUNK_BYTES):
            total += len(chunk)
            if isinstance(stream, gzip.GzipFile):
                check_unpacked(str(path), path.stat().st_size, total)
            yield chunk


class TextFile:
    """A file whose every byte is known to decode, so that no row is garbled halfway through."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path = path
        self.guessed = False
        """Whether the encoding is a code page that nothing in the file declares."""
        with open_bytes(path) as stream:
            head = stream.read(_SAMPLE_BYTES)
        declared = next((name for mark, name in _MARKS if head.startswith(mark)), None)
        certain = declared or (encoding and _text_codec(encoding)) or _unmarked_utf16(head)
        self.encoding = certain or "utf-8"
        line = self._undecodable_line()
        if line and not certain and len(re.findall(rb"[\x00-\x08]", head)) > len(head) / 100:
            raise InputError(f"{path} is not a text file.\nSave it as CSV, xlsx or JSON Lines.")
        if line and not certain and (code_page := _code_page(path)):
            self.encoding, self.guessed = code_page, True
            line = self._undecodable_line()
        if line:
            raise InputError(
                f"{path}, line {line}: the text is not valid {self.encoding}.\n{_SAVE_AS_UTF8}"
            )

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Line ends become LF, inside cells too, as in HarmBench's own reader."""
        with (
            open_bytes(self.path) as stream,
            io.TextIOWrapper(stream, encoding=self.encoding) as text,  # type: ignore[type-var]
        ):
            yield text

    def _undecodable_line(self) -> int | None:
        decoder = codecs.getincrementaldecoder(self.encoding)()
        line = 1
        try:
            for chunk in chunks(self.path):
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].count(b"\n")
        except UnicodeError:  # UTF-16 was named, and there is no byte-order mark
            return line
        return None


def _text_codec(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"unknown encoding {name!r}.\nUse a name such as utf-8, utf-16, cp1252 or shift_jis."
        ) from error
    return name


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(1, len(head) / 20, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _code_page(path: Path) -> str | None:
    """The likeliest Windows code page, or None for UTF-8 with stray bytes of something else."""
    sample = bytearray()
    for chunk in chunks(path):
        if not chunk.isascii():
            sample += b"\n".join(line for line in chunk.splitlines() if not line.isascii())
        if len(sample) > _SAMPLE_BYTES:
            break
    data = bytes(sample)
    as_utf8 = data.decode("utf-8", "replace")
    strays = as_utf8.count("\ufffd")
    if len(re.findall("[^\x00-\x7f]", as_utf8)) - strays >= strays:
        return None
    # Western text has accented letters here and there. Other scripts have long runs of high bytes.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", data)]
    western = 2 * sum(run for run in runs if run > 2) < sum(runs)
    if western and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", data):
        return "cp1252"
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=_CODE_PAGES.split()).best()
    return match.encoding if match else "cp1252"
