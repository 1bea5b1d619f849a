"""The files of a pretrained model, in a folder or on the Hugging Face Hub."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Pretrained:
    def __init__(self, source: str, revision: str | None = None) -> None:
        self.source = source
        self.revision = revision
        folder = Path(source).expanduser()
        self.folder = folder if folder.is_dir() else None

    def file(self, name: str) -> Path | None:
        """The file's path, downloaded if need be, or None if the model has no such file."""
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        cached = try_to_load_from_cache(self.source, name, revision=self.revision)
        if cached is not None:
            # Anything but a path is the cache's record that the file does not exist.
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.source, name, revision=self.revision))
        except errors.LocalEntryNotFoundError:
            raise
        except errors.EntryNotFoundError:
            return None

    def settings(self, name: str) -> dict[str, Any]:
        path = self.file(name)
        return dict(json.loads(path.read_bytes())) if path else {}

    def identity(self, patterns: Iterable[str]) -> str:
        """The Hub id and revision, or a hash of the folder's files that match."""
        if self.folder is None:
            return f"{self.source}@{self.revision}" if self.revision else self.source
        whole = hashlib.sha256()
        for path in sorted({path for pattern in patterns for path in self.folder.glob(pattern)}):
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:32]
