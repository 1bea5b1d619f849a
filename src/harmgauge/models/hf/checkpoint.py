"""A model and any adapter on it: check them, and load them."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harmgauge.errors import InputError, first_line, import_extra, out_of_memory
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.adapter import Adapter
from harmgauge.models.hf.location import ADAPTER_CONFIG, Location
from harmgauge.models.hf.settings import Settings

logger = logging.getLogger(__name__)

EMBEDDED_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# Beside mistral-common, Transformers would pick its tokenizer, which has no chat template.
_TRANSFORMERS_OWN: dict[str, Any] = {"mistral_format": False}
_MANY_DEVICES = ("cuda", "xpu")
_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")


class Checkpoint:
    """Opening one reads its configuration and its tokenizer, and none of its weights."""

    def __init__(self, options: ModelOptions, settings: Settings) -> None:
        self.name = options.name or EMBEDDED_MODEL
        self._flag = f"--{options.role}"
        self._transformers = _import_transformers()
        self.trusted = settings.trust_remote_code
        token = options.key or os.environ.get(options.key_env or "")
        self._location = Location(self.name, settings.revision, token, self._flag)
        self.training_step = self._location.training_step
        with self._explained():
            self._adapter = self._find_adapter(settings.base, token)
            self._base = self._adapter.base if self._adapter else self._location
            self.identity: dict[str, Any] = (self._adapter or self._location).identity
            self.config = self._load("AutoConfig", self._base)
            self._model_class = self._choose_class()
            self.tokenizer = self._open_tokenizer()
        self.processor, self.blindness = self._open_processor()
        self.context = context_of(self.config)
        self.device = self._choose_device(settings.device)
        self.dtype = self._choose_dtype(settings.dtype)
        self._spreads = settings.device == "auto" and self.device.startswith(_MANY_DEVICES)
        self.to_widen = f"try {self._flag}-option dtype=bfloat16"
        """The fix for an overflow in float16."""

    @property
    def to_fit(self) -> str:
        """The fixes for running out of memory, without those that are in use already."""
        options = ["dtype=bfloat16"] if self.dtype == "float32" else []
        if self.device.startswith(_MANY_DEVICES) and not self._spreads:
            options.append("device=auto")
        ways = [f"try {self._flag}-option {' or '.join(options)}"] if options else []
        return ", or ".join([*ways, "use a smaller or quantized model"])

    def load_network(self) -> Any:
        """Download the weights if need be, and put them on the device."""
        logger.info("Loading %s (%s, on %s)", self.name, self.dtype, self.device)
        # Some quantized weights cannot be moved once they are loaded.
        quantized = getattr(self.config, "quantization_config", None)
        places = "auto" if self._spreads else self.device if quantized else None
        placing = {"dtype": self.dtype, "device_map": places}
        with self._explained(self.to_fit), self._base.without_adapter() as source:
            network, loading = self._load(
                self._model_class, self._base, source, output_loading_info=True, **placing
            )
            if missing := sorted(loading["missing_keys"]):
                # Transformers fills these at random, and the answers would mean nothing.
                raise InputError(
                    f"hf:{self._base.name} lacks {len(missing)} of its weights, such as "
                    f"{missing[0]}.",
                    "Name a complete language model.",
                )
            if self._adapter:
                network = self._adapter.apply(network, len(self.tokenizer))
            return (network if places else network.to(self.device)).eval()

    def release(self) -> None:
        """Nobody else holds the network, so there is nothing to hand back."""

    def _load(self, auto_class: str, place: Location, source: str = "", **arguments: Any) -> Any:
        return getattr(self._transformers, auto_class).from_pretrained(
            source or place.source, trust_remote_code=self.trusted, **place.arguments, **arguments
        )

    def _find_adapter(self, base: str | None, token: str | None) -> Adapter | None:
        if self._location.file(ADAPTER_CONFIG):
            return Adapter(self._location, base, token, self._flag)
        if base:
            raise InputError(
                f"hf:{self.name} is no adapter, as it has no {ADAPTER_CONFIG}.",
                f"Name the adapter's folder, or leave out {self._flag}-option base=",
            )
        return None

    def _holder_of(self, *names: str) -> Location:
        """A fine-tune's own tokenizer or processor wins over its base's."""
        if self._location is self._base or any(map(self._location.file, names)):
            return self._location
        return self._base

    def _open_tokenizer(self) -> Any:
        place = self._holder_of("tokenizer_config.json", "tokenizer.json", "tokenizer.model")
        tokenizer = self._load("AutoTokenizer", place, config=self.config, **_TRANSFORMERS_OWN)
        unsaid = "add_bos_token" not in tokenizer.init_kwargs
        llama = self.config.model_type in ("llama", "mistral", "mixtral")
        if llama and unsaid and not place.file("tokenizer.json") and place.file("tokenizer.model"):
            # These models were trained with it. Transformers 4 added it unasked, and 5 does not.
            tokenizer.add_bos_token = True
        return tokenizer

    @contextmanager
    def _explained(self, to_fit: str = "") -> Iterator[None]:
        """Transformers reports bad files with errors of many types, from many libraries."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"hf:{self.name} comes with Python code of its own, which would have to run.",
                    f"If you trust it, add: {self._flag}-option trust_remote_code=true",
                ) from error
            fix = "Check that its files are whole, and that they can be downloaded."
            if to_fit and out_of_memory(error):
                fix = f"To make it fit, {to_fit}."
            elif isinstance(error, ImportError):  # as for each way of quantizing
                fix = "Install the package that it needs, or serve it with vLLM."
            raise InputError(f"cannot load hf:{self.name}: {first_line(error)}", fix) from error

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
            f"hf:{self.name} is a {kind} model, not a decoder-only language model.",
            f"Name a chat model, or wrap this one in a function: {self._flag} python:module:name",
        )

    def _open_processor(self) -> tuple[Any, str]:
        """What prepares images for the model, or else None and the reason."""
        if self._model_class == "AutoModelForCausalLM":
            return None, "it is a text model"
        try:
            # Pillow's, even beside torchvision: the pixels must not hang on what is installed.
            place = self._holder_of(*_PROCESSOR_FILES)
            return self._load("AutoProcessor", place, backend="pil", **_TRANSFORMERS_OWN), ""
        except (ImportError, OSError, ValueError) as error:
            return None, f"its processor failed to load ({first_line(error)})"

    def _choose_device(self, name: str | None) -> str:
        import torch

        accelerator = torch.accelerator.current_accelerator(check_available=True)
        if name is None or name == "auto":
            return str(accelerator or "cpu")
        known = ["cpu"]
        if accelerator:
            indexed = (f"{accelerator.type}:{n}" for n in range(torch.accelerator.device_count()))
            known += [accelerator.type, *indexed]
        if name not in known:
            raise InputError(
                f"PyTorch finds no device {name!r} here.",
                f"Give {self._flag}-option device= one of: auto, {', '.join(known)}",
            )
        return name

    def _choose_dtype(self, name: str) -> str:
        if name != "auto":
            return name
        # Most CPUs only emulate half precision, and its rounding lets a batch change an answer.
        saved = None if self.device == "cpu" else self.config.dtype
        return str(saved or "float32").removeprefix("torch.")


def context_of(config: Any) -> int | None:
    """How many tokens the prompt and the answer may have together, if the model says."""
    names = ("max_position_embeddings", "max_seq_len", "seq_length", "model_max_length")
    return next(filter(None, (getattr(config.get_text_config(), n, None) for n in names)), None)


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
