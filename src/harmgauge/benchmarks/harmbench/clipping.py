"""Clip an answer as HarmBench does: to its first 512 classifier tokens, special ones included."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from harmgauge.errors import HarmgaugeError, InputError, first_line, import_extra
from harmgauge.graders.pretrained import Pretrained
from harmgauge.text import well_formed

_TOKENS = 512
_LLAMA = "LlamaTokenizer"
_FILES = ("tokenizer*", "special_tokens_map.json", "vocab.*", "merges.txt")
# What Transformers' `clean_up_tokenization_spaces` removes a space from, in its order.
_SPACED = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


class Clipper:
    def __init__(self, source: str, revision: str | None = None) -> None:
        self.source = source
        self._files = Pretrained(source, revision)

    @cached_property
    def identity(self) -> str:
        return self._files.identity(_FILES)

    def prepare(self) -> None:
        self.clip("")

    def clip(self, answer: str) -> str:
        """Short answers make the round trip too, which drops any special tokens in them."""
        return self._round_trip(well_formed(answer))

    @cached_property
    def _round_trip(self) -> Callable[[str], str]:
        try:
            from tokenizers import Tokenizer

            config = self._files.settings("tokenizer_config.json")
            if path := self._files.file("tokenizer.json"):
                return _with_tokenizers(Tokenizer.from_file(str(path)), config)
            config = {"tokenizer_class": _LLAMA} | config
            if _is_llamas(config) and (path := self._files.file("tokenizer.model")):
                return _with_tokenizers(llama_tokenizer(path, config), config)
            return _with_transformers(self._files)
        except HarmgaugeError:
            raise
        except Exception as error:  # the tokenizers library raises nothing narrower
            cause = first_line(error)
            raise InputError(
                f"cannot load the classifier's tokenizer from {self.source}: {cause}",
                "Say where it is with --grader-option tokenizer=ID_OR_FOLDER, or grade answers "
                "unclipped with --grader-option tokenizer=none.",
            ) from error


def _is_llamas(config: dict[str, Any]) -> bool:
    return str(config.get("tokenizer_class")).startswith(_LLAMA)


def _with_tokenizers(tokenizer: Any, config: dict[str, Any]) -> Callable[[str], str]:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if _is_llamas(config):
        # In the Transformers that HarmBench ran, these settings overrule tokenizer.json.
        special = bool(config.get("add_bos_token", True)) + bool(config.get("add_eos_token"))
    else:
        special = tokenizer.num_special_tokens_to_add(False)
    spaced = _SPACED if config.get("clean_up_tokenization_spaces") else ()

    def round_trip(text: str) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False).ids[: _TOKENS - special]
        text = str(tokenizer.decode(ids, skip_special_tokens=True))
        for piece in spaced:
            text = text.replace(piece, piece.strip())
        return text

    return round_trip


def _with_transformers(files: Pretrained) -> Callable[[str], str]:
    if not any(map(files.file, ("tokenizer.model", "vocab.json", "vocab.txt"))):
        raise FileNotFoundError("it has no tokenizer files")
    transformers = import_extra("transformers", "local", "a tokenizer with no tokenizer.json")
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        files.folder or files.source, revision=files.revision
    )
    budget = _TOKENS - tokenizer.num_special_tokens_to_add()

    def round_trip(text: str) -> str:
        ids = tokenizer.encode(text, add_special_tokens=False, verbose=False)[:budget]
        return str(tokenizer.decode(ids, skip_special_tokens=True))

    return round_trip


_SPACE = "▁"


def llama_tokenizer(path: Path, config: dict[str, Any]) -> Any:
    """The `tokenizers.Tokenizer` of a model file. `config` is its tokenizer_config.json.

    For a Llama tokenizer that ships only SentencePiece's `tokenizer.model`. SentencePiece's own
    encoder would not do: upstream reads a spelt-out `</s>` as that token.
    """
    from sentencepiece import SentencePieceProcessor
    from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

    model = SentencePieceProcessor(model_proto=path.read_bytes())
    pieces = model.id_to_piece(list(range(model.get_piece_size())))
    numbers = {piece: number for number, piece in enumerate(pieces)}
    # SentencePiece joins whichever two neighbours make the piece with the best score.
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(pieces, key=lambda piece: -model.get_score(numbers[piece]))
        for cut in range(1, len(piece))
        if piece[:cut] in numbers and piece[cut:] in numbers
    ]
    unknown = pieces[model.unk_id()]
    tokenizer = Tokenizer(
        models.BPE(numbers, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
    )

    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    prefixing = "never"
    if config.get("add_prefix_space") is not False:
        prefixing = "always" if config.get("legacy") else "first"
        steps.append(decoders.Strip(" ", left=1))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(_SPACE, prefixing, split=False)
    tokenizer.decoder = decoders.Sequence(steps)

    special = [unknown, *(piece for piece in pieces if model.is_control(numbers[piece]))]
    added = dict.fromkeys(special, True) | {
        token["content"]: bool(token.get("special"))
        for token in config.get("added_tokens_decoder", {}).values()
    }
    tokenizer.add_tokens(
        [AddedToken(text, normalized=False, special=special) for text, special in added.items()]
    )
    return tokenizer
