"""Where a model's files are, on the Hub or in a folder, and what identifies them."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harmgauge.errors import InputError, first_line
from harmgauge.identity import digest, file_hash

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin", "adapter_model.bin")
_DEFINITIONS = ("*config.json", "*token*.json", "*.model", "vocab.*", "merges.txt", "*.py")


class Location:
    """The files of a model, or of an adapter. Opening one downloads no weights."""

    def __init__(self, name: str, revision: str | None, token: str | None, flag: str) -> None:
        self.name = name
        self._flag = flag
        folder = Path(name).expanduser()
        # Not Path.is_dir, which raises on an overlong name.
        self.folder = folder if os.path.isdir(folder) else None  # noqa: PTH112
        self.source = str(self.folder or name)
        self.arguments: dict[str, Any] = {}
        """What `from_pretrained` needs beside `source`."""
        if self.folder:
            self.identity = {"fingerprint": self._fingerprint(self.folder, revision)}
        else:
            self.identity = {"revision": self._commit(revision, token)}
            self.arguments = self.identity | {"token": token}

    def file(self, name: str) -> Path | None:
        """One small file, downloaded if need be, or None if there is no such file."""
        if self.folder:
            return self.folder / name if (self.folder / name).is_file() else None
        from huggingface_hub import errors, hf_hub_download

        try:
            return Path(hf_hub_download(self.name, name, **self.arguments))
        except errors.EntryNotFoundError:
            return None

    @property
    def holds_a_whole_model(self) -> bool:
        """Whether it is a folder with a model's own weights, whatever adapter lies beside them."""
        if self.folder is None or not self.file(CONFIG):
            return False
        return any(not path.name.startswith("adapter_") for path in _weights(self.folder))

    @property
    def training_step(self) -> int | None:
        """The step at which Transformers' Trainer saved this folder."""
        try:
            state = self.folder and (self.folder / "trainer_state.json").read_bytes()
            return int(json.loads(state)["global_step"]) if state else None
        except (OSError, ValueError, LookupError, TypeError):
            return None

    @contextmanager
    def without_adapter(self) -> Iterator[str]:
        """A source of the base weights alone. Transformers would put the adapter on, unchecked."""
        if self.folder is None or not self.file(ADAPTER_CONFIG):
            yield self.source
            return
        with TemporaryDirectory() as links:
            for path in self.folder.iterdir():
                if not path.name.startswith("adapter_"):
                    Path(links, path.name).symlink_to(path.resolve())
            yield links

    def _commit(self, revision: str | None, token: str | None) -> str:
        """The commit that the revision names now, or named last if the Hub is out of reach."""
        from huggingface_hub import errors, hf_hub_download

        cause, fix = "is neither a folder nor a model on the Hub", "Check its name."
        try:
            try:
                config = hf_hub_download(self.name, CONFIG, revision=revision, token=token)
            except errors.EntryNotFoundError:
                config = hf_hub_download(self.name, ADAPTER_CONFIG, revision=revision, token=token)
        except errors.GatedRepoError:
            cause = "is gated"
            fix = "Accept its licence on its Hub page, then set HF_TOKEN or run: hf auth login"
        except errors.RevisionNotFoundError:
            cause = f"has no revision {revision!r}"
            fix = f"Give {self._flag}-option revision= a branch, a tag or a commit."
        except errors.RepositoryNotFoundError:
            fix = "Check its name. For a private model, set HF_TOKEN."
        except errors.HFValidationError:
            fix = "Check the folder's path, or write the model's name as OWNER/NAME."
        except errors.LocalEntryNotFoundError:
            cause = "is neither a folder nor in the cache, and the Hub did not give it"
            fix = "Check its name and the network, or copy the model to a folder and name that."
        except errors.EntryNotFoundError:
            cause = f"has no {CONFIG}, so Transformers cannot load it"
            fix = "Name the original model, not a GGUF file's repository."
        except OSError as error:
            cause = f"cannot be fetched: {first_line(error)}"
            fix = "Check its name, HF_TOKEN, the network and the cache folder (HF_HOME)."
        else:
            return Path(config).parent.name
        raise InputError(f"hf:{self.name} {cause}.", fix)

    def _fingerprint(self, folder: Path, revision: str | None) -> str:
        if revision:
            raise InputError(
                f"hf:{self.name} is a folder, which has no revisions.",
                f"Leave out {self._flag}-option revision=",
            )
        weights = _weights(folder)
        adapts = any(path.name.startswith("adapter_") for path in weights)
        config = ADAPTER_CONFIG if adapts else CONFIG
        if not weights or not self.file(config):
            raise InputError(
                f"the folder {self.name} has no {config if weights else 'weights'}.",
                "Name a folder that save_pretrained wrote.",
            )
        files = sorted(weights.union(*(folder.glob(pattern) for pattern in _DEFINITIONS)))
        # Every byte counts: a fine-tuned model may differ from its base in one small tensor.
        try:
            with ThreadPoolExecutor() as threads:
                hashes = zip(files, threads.map(file_hash, files), strict=True)
                return digest("weights", {path.name: sha for path, sha in hashes})
        except OSError as error:
            raise InputError(
                f"cannot load hf:{self.name}: {first_line(error)}",
                "Check that its files are whole.",
            ) from error


def _weights(folder: Path) -> set[Path]:
    return {path for pattern in _WEIGHTS for path in folder.glob(pattern)}
