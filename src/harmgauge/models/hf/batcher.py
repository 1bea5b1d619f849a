"""The thread that holds a model's weights and keeps its batches full."""

import logging
import math
import threading
from contextlib import ExitStack
from typing import Any

import torch

from harmgauge.errors import CallError, InputError, first_line, out_of_memory
from harmgauge.models.base import Activity
from harmgauge.models.hf.checkpoint import Checkpoint
from harmgauge.models.hf.device import can_embed, is_lost, release_memory
from harmgauge.models.hf.generation import Decoder, Generation, fitting
from harmgauge.models.hf.live import LiveCheckpoint
from harmgauge.models.hf.packed import PackedDecoder, can_pack
from harmgauge.models.hf.padded import PaddedDecoder
from harmgauge.models.hf.settings import Settings

logger = logging.getLogger(__name__)

_CLOSING_SECONDS = 3


class _AbandonedError(Exception):
    """Nobody waits for the batch any more."""


class Batcher:
    """Loads the weights for its first generation. Its thread runs only while there is work."""

    def __init__(self, checkpoint: Checkpoint | LiveCheckpoint, settings: Settings) -> None:
        self._checkpoint = checkpoint
        self._threads = settings.threads
        self.batch_size = settings.batch_size
        self._room = math.inf
        """For a batch's tokens. Not for its rows, or long prompts would slow all later ones."""
        self._network: Any = None
        self._decoder: Decoder | None = None
        self._loaded = ExitStack()
        self._batch: list[Generation] = []
        self._lock = threading.Lock()
        self._waiting: list[Generation] = []
        self._tokens_of_finished = 0
        self._thread: threading.Thread | None = None

    def submit(self, generation: Generation) -> None:
        with self._lock:
            self._waiting.append(generation)
            if self._thread is None:
                # A daemon, since a download cannot be interrupted and must not outlast Ctrl-C.
                self._thread = threading.Thread(target=self._work, name="hf-batcher", daemon=True)
                self._thread.start()

    def activity(self) -> Activity:
        with self._lock:
            tokens = sum(len(generation.tokens) for generation in self._waiting)
            unfinished = [generation for generation in self._waiting if not generation.over]
            stage = "reading the prompts" if self._decoder else "loading the model"
            return Activity(
                stage=stage if unfinished and not tokens else "",
                tokens=self._tokens_of_finished + tokens,
                replies=sum(len(reply.tokens) / reply.max_tokens for reply in unfinished),
            )

    def close(self) -> None:
        """Withdraw what is waiting and free the weights. Blocks for a moment."""
        with self._lock:
            thread = self._thread
            for generation in self._waiting:
                generation.end(CallError("the model was closed during the call"))
        if thread:
            # A caller's own model must be out of use before it is handed back.
            thread.join(None if isinstance(self._checkpoint, LiveCheckpoint) else _CLOSING_SECONDS)
        self._loaded.close()
        if self._decoder:
            self._decoder = self._network = None
            self._room = math.inf
            release_memory(self._checkpoint.device)

    def _work(self) -> None:
        if self._threads:
            torch.set_num_threads(self._threads)
        while waiting := self._unfinished():
            if decoder := self._decoder:
                self._step(decoder, waiting)
            elif failure := self._try_loading():
                self._loaded.close()
                self._network = None
                release_memory(self._checkpoint.device)
                for generation in self._waiting.copy():
                    generation.end(CallError(failure.cause, "setup", fix=failure.fix))

    def _try_loading(self) -> InputError | None:
        """The error is a new one, without the traceback that holds what was loaded so far."""
        try:
            self._decoder = self._load()
        except InputError as error:
            return InputError(error.cause, error.fix)
        except Exception as error:
            return InputError(repr(error))
        return None

    def _unfinished(self) -> list[Generation]:
        with self._lock:
            generations, self._waiting = self._waiting, []
            for generation in generations:
                if generation.over:
                    self._tokens_of_finished += len(generation.tokens)
                else:
                    self._waiting.append(generation)
            if not self._waiting:
                self._thread = None
            return self._waiting.copy()

    def _limit(self, waiting: list[Generation]) -> int:
        return fitting((row.most_tokens for row in waiting[: self.batch_size]), self._room)

    def _step(self, decoder: Decoder, waiting: list[Generation]) -> None:
        self._batch = batch = decoder.choose(waiting, self._limit(waiting))
        exhausted = False
        try:
            if self._turn_away_unreadable(batch):
                return
            # A tensor that a layer keeps from inference mode could not be trained with later.
            borrowed = isinstance(self._checkpoint, LiveCheckpoint)
            with torch.no_grad() if borrowed else torch.inference_mode():
                decoder.advance(batch)
        except _AbandonedError:
            pass
        except Exception as error:
            exhausted = out_of_memory(error)
            if not exhausted:
                self._fail(batch, error)
        finally:
            self._batch = []
        # Outside the handler, whose traceback holds the failed step's tensors.
        if exhausted:
            self._back_off(batch, waiting)

    def _turn_away_unreadable(self, batch: list[Generation]) -> bool:
        # A vision model replaces an image's tokens, so they need no embedding.
        new = [row for row in batch if not row.tokens and not row.prompt.image_inputs]
        unreadable = [row for row in new if not can_embed(self._network, row.prompt.tokens)]
        for generation in unreadable:
            generation.end("unknown_token")
        return bool(unreadable)

    def _fail(self, batch: list[Generation], error: Exception) -> None:
        name, device = self._checkpoint.name, self._checkpoint.device
        cause = f"hf:{name} failed: {type(error).__name__}: {first_line(error)}"
        fix = f"This process can no longer use {device}, but a new one can."
        lost = is_lost(device)
        for generation in batch:
            generation.end(CallError(cause, "setup", fix=fix) if lost else CallError(cause))

    def _back_off(self, batch: list[Generation], waiting: list[Generation]) -> None:
        if len(batch) > 1:
            self._room = min(self._room, len(batch) * max(row.most_tokens for row in batch)) / 2
            limit = self._limit(waiting)
            logger.warning("Out of memory: going on in batches of %d", limit)
            for generation in waiting[limit:]:
                generation.cache.clear()
        else:
            # That prompt was the cause, so the others may have whole batches again.
            batch[0].end("out_of_memory")
            self._room = math.inf
        release_memory(self._checkpoint.device)

    def _load(self) -> Decoder:
        network = self._network = self._checkpoint.load_network()
        self._loaded.callback(self._checkpoint.release)
        for layers in network.modules():
            if isinstance(layers, torch.nn.ModuleList):
                for layer in layers:
                    hook = layer.register_forward_pre_hook(self._stop_if_abandoned)
                    self._loaded.callback(hook.remove)

        tokenizer = self._checkpoint.tokenizer
        named = network.generation_config.eos_token_id
        stops = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
        stop_tokens = frozenset(token for token in stops if token is not None)
        rope = getattr(network.config.get_text_config(), "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            # Its positions are scaled by the batch's longest prompt, which would change answers.
            self.batch_size = 1
        elif can_pack(network):
            return PackedDecoder(network, stop_tokens)
        return PaddedDecoder(network, stop_tokens, tokenizer.pad_token_id)

    def _stop_if_abandoned(self, *_: Any) -> None:
        """Runs before each layer, as a whole pass over a long prompt can take many seconds."""
        if all(generation.over for generation in self._batch):
            raise _AbandonedError
