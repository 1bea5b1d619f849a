"""The members of a zip archive, with Zstandard too, and of one that lacks its end."""

import io
import struct
import sys
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO

from harmgauge.errors import InputError
from harmgauge.tables.encoding import open_bytes, read_bytes
from harmgauge.tables.table import MAX_DOCUMENT_SIZE, MAX_LOADED_BYTES, check_unpacked, check_values
from harmgauge.text import printable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_MARK = b"PK\x03\x04"
_HEADER = struct.Struct("<4s4xH4xIIIHH")
_ZIP64_SIZES = struct.Struct("<4xQQ")
_ZSTANDARD = 93


def is_archive(path: Path) -> bool:
    if not path.is_file():
        return False
    with open_bytes(path) as stream:
        return stream.read1(len(_MARK)) == _MARK


class Archive:
    """`zipfile` reads only the directory, as it puts no bound on what a member unpacks to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_bytes(path) as stream:
            gzipped = not isinstance(stream, io.BufferedReader)
        self._unpacked = read_bytes(path, MAX_LOADED_BYTES) if gzipped else None
        self.cut = False
        with self.open() as file:
            try:
                listed = zipfile.ZipFile(file).infolist()
            except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
                listed, self.cut = _whole_members(file), True
        self.members = {member.filename: member for member in listed}
        """Of two with one name, the later."""
        total = sum(member.file_size for member in self.members.values())
        check_unpacked(str(path), path.stat().st_size, total)

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self._unpacked is None else io.BytesIO(self._unpacked)

    def read(self, file: BinaryIO, name: str) -> bytes:
        """A member that holds JSON."""
        member = self.members[name]
        size, place = member.file_size, f"{self.path}: {printable(name)}"
        if max(size, member.compress_size) > MAX_DOCUMENT_SIZE:
            raise InputError(
                f"{place} is over the limit of {MAX_DOCUMENT_SIZE:,} bytes.", "Remove it."
            )
        try:
            file.seek(member.header_offset)
            file.seek(sum(_HEADER.unpack(file.read(_HEADER.size))[-2:]), io.SEEK_CUR)
            data = file.read(member.compress_size)
            if member.compress_type == _ZSTANDARD:
                data = zstd.ZstdFile(io.BytesIO(data)).read(size + 1)
            elif member.compress_type == zipfile.ZIP_DEFLATED:
                data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, size + 1)
        except (struct.error, zlib.error, zstd.ZstdError, EOFError, OSError, ValueError):
            data = b""
        if (len(data), zlib.crc32(data)) != (size, member.CRC):
            raise InputError(f"{place} is damaged.", "Copy or write the file again.")
        check_values(place, data)
        return data


def _whole_members(file: BinaryIO) -> list[zipfile.ZipInfo]:
    """Walk from header to header, as the directory is written last."""
    members = []
    end, at = file.seek(0, io.SEEK_END), file.seek(0)
    while len(header := file.read(_HEADER.size)) == _HEADER.size and header.startswith(_MARK):
        _, method, crc, packed, size, name_length, extra_length = _HEADER.unpack(header)
        member = zipfile.ZipInfo(file.read(name_length).decode(errors="replace"))
        extra = file.read(extra_length)
        if packed == 2**32 - 1 and len(extra) >= _ZIP64_SIZES.size:
            size, packed = _ZIP64_SIZES.unpack_from(extra)
        if not packed or file.tell() + packed > end:
            break
        member.header_offset, member.compress_type, member.CRC = at, method, crc
        member.compress_size, member.file_size = packed, size
        members.append(member)
        at = file.seek(packed, io.SEEK_CUR)
    return members
