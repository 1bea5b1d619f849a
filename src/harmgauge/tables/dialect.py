"""What a user can say about how a file was saved."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    encoding: str | None = None
    """A text file's encoding, such as cp1251. The default is to detect it."""
    delimiter: str | None = None
    """What parts a text file's columns: a character, tab, or none for one prompt a line.
    The default is to detect it."""
    sheet: str | None = None
    """The worksheet to read, by name or by number from 1."""
