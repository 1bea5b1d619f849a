"""A Transformers model that the caller already holds: borrow it, and hand it back as it was."""

import copy
import hashlib
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

from harmgauge.errors import InputError
from harmgauge.identity import digest
from harmgauge.models.base import ModelOptions
from harmgauge.models.hf.adapter import needs_wrapper
from harmgauge.models.hf.checkpoint import context_of

_WHEN_LOADING = ("revision", "dtype", "device", "threads", "trust_remote_code", "base")
# Training changes these, and no answer hangs on them.
_BOOKKEEPING = ("_name_or_path", "transformers_version", "use_cache", "pad_token_id")
# What PEFT keeps on a layer, outside its weights.
_SWITCHES = ("scaling", "_active_adapter", "_disable_adapters", "merged_adapters")
_BORROWED: "weakref.WeakSet[Any]" = weakref.WeakSet()


class InMemory(NamedTuple):
    network: Any
    tokenizer: Any
    """Or a vision model's processor."""


def is_network(value: Any) -> bool:
    """By its members, so that asking imports nothing."""
    if hasattr(type(value), "state_dict"):
        value = _unwrapped(value)
        return hasattr(value, "config") and hasattr(value, "get_input_embeddings")
    return False


def in_memory(value: Any) -> InMemory | None:
    """From a model, a pair of a model and its tokenizer, or a pipeline. None for anything else."""
    if isinstance(value, tuple | list) and len(value) == 2:
        for network, tokenizer in (value, value[::-1]):
            if is_network(network) and hasattr(tokenizer, "apply_chat_template"):
                return InMemory(network, tokenizer)
    if type(value).__module__.startswith("transformers.pipelines"):
        return InMemory(value.model, value.processor or value.tokenizer)
    return InMemory(value, None) if is_network(value) else None


class LiveCheckpoint:
    """Offers what a `Checkpoint` does. The weights are never copied, moved or written."""

    training_step = None
    to_fit = "free some memory on its device"
    to_widen = "convert it to bfloat16"

    def __init__(self, given: InMemory, options: ModelOptions) -> None:
        self._flag = f"--{options.role}"
        for name in options.settings:
            if name.replace("-", "_") in _WHEN_LOADING:
                raise InputError(
                    f"{self._flag}-option {name} is for loading a model, and this one is in "
                    "memory already.",
                    "Leave it out.",
                )
        if not hasattr(given.tokenizer, "apply_chat_template"):
            raise InputError(
                f"the {options.role} is a Transformers model, which needs its tokenizer.",
                f"Give both, as in {options.role}=(model, tokenizer)",
            )
        self._network = network = _language_model(given.network)
        self.config = network.config
        self.context = context_of(self.config)
        self.name = f"{self.config.name_or_path or type(network).__name__} (in memory)"
        # A copy, since each call of a tokenizer resets its padding and truncation.
        copied: Any = copy.deepcopy(given.tokenizer)
        sees = hasattr(copied, "image_processor")
        self.tokenizer = copied.tokenizer if sees else copied
        self.processor: Any = copied if sees else None
        self.blindness = "" if sees else "no processor was given"
        self.device = str(network.device)
        self.dtype = str(network.dtype).removeprefix("torch.")
        self.identity = {"fingerprint": _fingerprint(network, self.tokenizer)}
        self._undo = ExitStack()

    def load_network(self) -> Any:
        network, undo = self._network, self._undo
        if network in _BORROWED:
            raise InputError(
                f"hf:{self.name} is in use by another role or run.",
                "Save it, and name its folder for the second: hf:FOLDER",
            )
        _BORROWED.add(network)
        undo.callback(_BORROWED.discard, network)
        undo.callback(setattr, network, "generation_config", network.generation_config)
        undo.callback(_set_attention, network, network.config._attn_implementation)
        for module in network.modules():
            undo.callback(setattr, module, "training", module.training)
            module.training = False  # not `eval`, at which some adapters merge their weights
        return network

    def release(self) -> None:
        self._undo.close()


def _set_attention(network: Any, name: str) -> None:
    if network.config._attn_implementation != name:
        network.config._attn_implementation = name


def _unwrapped(network: Any) -> Any:
    """Without what `torch.compile` and data parallelism put around it."""
    while type(network).__name__.endswith(("OptimizedModule", "DataParallel")):
        network = network._orig_mod if hasattr(network, "_orig_mod") else network.module
    return network


def _language_model(given: Any) -> Any:
    network = _unwrapped(given)
    adapters = getattr(network, "peft_config", {}).values()
    if any(needs_wrapper(vars(adapter)) for adapter in adapters):
        raise InputError(
            "the model has an adapter that changes its input or needs a trigger.",
            "Give a function that calls it.",
        )
    if hasattr(network, "get_base_model"):
        network = _unwrapped(network.get_base_model())  # its layers hold the adapter
    if not network.can_generate() or network.config.is_encoder_decoder:
        raise InputError(
            f"{type(network).__name__} is not a decoder-only language model.",
            "Load it with AutoModelForCausalLM, or give a function that calls it.",
        )
    sharded = ("ds_id", "device_mesh", "_fsdp_flattened")
    for weights in network.parameters():
        if weights.is_meta or any(hasattr(weights, name) for name in sharded):
            raise InputError(
                "the model's weights are offloaded, or sharded across processes as by FSDP or "
                "ZeRO-3.",
                "Save it, and name its folder: hf:FOLDER",
            )
    return network


def _fingerprint(network: Any, tokenizer: Any) -> str:
    """Every byte counts, as training changes weights in place."""
    weights = network.state_dict()
    with ThreadPoolExecutor(4) as threads:
        hashes = dict(zip(weights, threads.map(_sha256, weights.values()), strict=True))
    config = network.config.to_diff_dict()
    config = {name: repr(config[name]) for name in config if name not in _BOOKKEEPING}
    switches = {
        f"{name}.{switch}": repr(vars(module)[switch])
        for name, module in network.named_modules()
        for switch in _SWITCHES
        if switch in vars(module)
    }
    ends = [tokenizer.bos_token_id, tokenizer.eos_token_id, network.generation_config.eos_token_id]
    words = [tokenizer.get_vocab(), tokenizer("Tea, for 42 Élèves.\n")["input_ids"], ends]
    return digest("weights in memory", [hashes, config, switches, words])


def _sha256(value: Any) -> str:
    import torch

    if not isinstance(value, torch.Tensor):
        return repr(value)
    value = value.detach()
    hashed = hashlib.sha256(f"{value.dtype} {tuple(value.shape)}".encode())
    if hasattr(value, "__tensor_flatten__"):  # a quantized tensor is made of plain ones
        for name in value.__tensor_flatten__()[0]:
            hashed.update(_sha256(getattr(value, name)).encode())
    else:
        hashed.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return hashed.hexdigest()
