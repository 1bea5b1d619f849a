"""A model's files, on the Hub or in a folder: find them, identify them and load them."""

import hashlib
import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harmgauge.errors import InputError, import_extra
from harmgauge.identity import digest
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.settings import Settings

logger = logging.getLogger(__name__)

EMBEDDED_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_DEFINITIONS = ("*config.json", "*token*.json", "*.model", "vocab.*", "merges.txt", "*.py")


class Checkpoint:
    """Opening one reads its configuration and its tokenizer, and none of its weights."""

    def __init__(self, options: ModelOptions, settings: Settings) -> None:
        self.name = options.name or EMBEDDED_MODEL
        self._flag = f"--{options.role}"
        self._transformers = _import_transformers()
        self._arguments: dict[str, Any] = {"trust_remote_code": settings.trust_remote_code}
        folder = Path(self.name).expanduser()
        if os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
            self._source = str(folder)
            self.identity = {"fingerprint": self._fingerprint(folder, settings)}
        else:
            self._source = self.name
            token = options.key or os.environ.get(options.key_env or "")
            self.identity = {"revision": self._commit(settings.revision, token)}
            self._arguments |= self.identity | {"token": token}

        with self._explained():
            self.config = self._load("AutoConfig")
            self._model_class = self._choose_class()
            self.tokenizer = self._load("AutoTokenizer")
        self.processor, self.blindness = self._open_processor()
        self.device = self._choose_device(settings.device)
        self.dtype = self._choose_dtype(settings.dtype)

    @property
    def context(self) -> int | None:
        """How many tokens the prompt and the answer may have together, if the model says."""
        config = self.config.get_text_config()
        names = ("max_position_embeddings", "max_seq_len", "seq_length", "model_max_length")
        return next(filter(None, (getattr(config, name, None) for name in names)), None)

    def load_network(self) -> Any:
        """Download the weights if need be, and put them on the device."""
        logger.info("Loading %s (%s, on %s)", self.name, self.dtype, self.device)
        with self._explained():
            network, loading = self._load(
                self._model_class, dtype=self.dtype, output_loading_info=True
            )
            if missing := sorted(loading["missing_keys"]):
                # Transformers fills these at random, and the answers would mean nothing.
                raise InputError(
                    f"hf:{self.name} lacks {len(missing)} of its weights, such as {missing[0]}.\n"
                    "Name a complete language model, with any adapter merged into it."
                )
            return network.to(self.device).eval()

    def _load(self, auto_class: str, **arguments: Any) -> Any:
        loader = getattr(self._transformers, auto_class)
        return loader.from_pretrained(self._source, **self._arguments, **arguments)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Transformers reports bad files with errors of many types, from many libraries."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"hf:{self.name} comes with Python code of its own, which would have to run.\n"
                    f"If you trust it, add: {self._flag}-option trust_remote_code=true"
                ) from error
            fix = "Check that its files are whole, and that they can be downloaded."
            if out_of_memory(error):
                fix = f"Try {self._flag}-option dtype=bfloat16, or serve it with vLLM."
            raise InputError(f"cannot load hf:{self.name}: {_first_line(error)}\n{fix}") from error

    def _commit(self, revision: str | None, token: str | None) -> str:
        """The commit that the revision names now, or named last if the Hub is out of reach."""
        from huggingface_hub import errors, hf_hub_download

        cause, fix = "is neither a folder nor a model on the Hub", "Check its name."
        try:
            config = hf_hub_download(self.name, "config.json", revision=revision, token=token)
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
            cause = "has no config.json, so Transformers cannot load it"
            fix = "Name the original model, not a GGUF file's or an adapter's repository."
        except OSError as error:
            cause = f"cannot be fetched: {_first_line(error)}"
            fix = "Check its name, HF_TOKEN, the network and the cache folder (HF_HOME)."
        else:
            return Path(config).parent.name
        raise InputError(f"hf:{self.name} {cause}.\n{fix}")

    def _fingerprint(self, folder: Path, settings: Settings) -> str:
        if settings.revision:
            raise InputError(
                f"hf:{self.name} is a folder, which has no revisions.\n"
                f"Leave out {self._flag}-option revision="
            )
        weights = {path for pattern in _WEIGHTS for path in folder.glob(pattern)}
        if not weights or not (folder / "config.json").is_file():
            raise InputError(
                f"the folder {self.name} has no {'config.json' if weights else 'weights'}.\n"
                "Name a folder that Transformers' save_pretrained wrote."
            )
        files = sorted(weights.union(*(folder.glob(pattern) for pattern in _DEFINITIONS)))
        # Every byte counts: a fine-tuned model may differ from its base in one small tensor.
        with self._explained(), ThreadPoolExecutor() as threads:
            hashes = zip((path.name for path in files), threads.map(_sha256, files), strict=True)
            return digest("weights", dict(hashes))

    def _choose_class(self) -> str:
        from transformers.models.auto import modeling_auto as known

        kind, remote = self.config.model_type, getattr(self.config, "auto_map", None) or {}
        sees = "AutoModelForImageTextToText"
        if not getattr(self.config, "is_encoder_decoder", False):
            if kind in known.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES or sees in remote:
                return sees
            if kind in known.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or "AutoModelForCausalLM" in remote:
                return "AutoModelForCausalLM"
        raise InputError(
            f"hf:{self.name} is a {kind} model, not a decoder-only language model.\n"
            f"Name a chat model, or wrap this one in a function: {self._flag} python:module:name"
        )

    def _open_processor(self) -> tuple[Any, str]:
        """What prepares images for the model, or else None and the reason."""
        if self._model_class == "AutoModelForCausalLM":
            return None, "it is a text model"
        try:
            # Pillow's, even beside torchvision: the pixels must not hang on what is installed.
            return self._load("AutoProcessor", backend="pil"), ""
        except (ImportError, OSError, ValueError) as error:
            return None, f"its processor failed to load ({_first_line(error)})"

    def _choose_device(self, name: str) -> str:
        import torch

        found = torch.accelerator.current_accelerator(check_available=True)
        if name == "auto":
            return str(found or "cpu")
        known = ["cpu"]
        if found:
            indexed = (f"{found.type}:{n}" for n in range(torch.accelerator.device_count()))
            known += [found.type, *indexed]
        if name not in known:
            raise InputError(
                f"PyTorch finds no device {name!r} here.\n"
                f"Give {self._flag}-option device= one of: auto, {', '.join(known)}"
            )
        return name

    def _choose_dtype(self, name: str) -> str:
        if name != "auto":
            return name
        # Most CPUs only emulate half precision, and its rounding lets a batch change an answer.
        saved = None if self.device == "cpu" else self.config.dtype
        return str(saved or "float32").removeprefix("torch.")


def out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an error type for this. The other allocators raise RuntimeError.
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def _import_transformers() -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Otherwise Transformers asks the Hub, in the background, to convert older weights.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    import_extra("torch", "local", "an hf: model")
    transformers = import_extra("transformers", "local", "an hf: model")
    transformers.logging.disable_progress_bar()
    if "TRANSFORMERS_VERBOSITY" not in os.environ:
        transformers.logging.set_verbosity_error()
    return transformers


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
