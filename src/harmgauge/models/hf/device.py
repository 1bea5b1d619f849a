"""What all code that runs a network on a GPU has to take care of."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


def can_embed(network: Any, tokens: Sequence[int]) -> bool:
    """Ask first: on a GPU, one token past the embeddings fails every later call in the process."""
    size = getattr(network.get_input_embeddings(), "num_embeddings", None)
    return size is None or max(tokens, default=0) < size


def is_lost(device: str) -> bool:
    """Whether an error has left the device unusable until the process ends."""
    import torch

    try:
        torch.get_device_module(device).synchronize(device)
    except RuntimeError:
        return True
    except TypeError:  # MPS takes no device, and has no lasting errors
        pass
    return False


def release_memory(device: str) -> None:
    import torch

    gc.collect()
    if device != "cpu":
        with suppress(RuntimeError):  # a lost device has been reported already
            torch.get_device_module(device).empty_cache()
