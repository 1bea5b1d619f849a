"""Read a Llama tokenizer that ships only SentencePiece's `tokenizer.model`, with no Transformers.

SentencePiece's own encoder would not do: upstream reads a spelt-out `</s>` as that token.
"""

from pathlib import Path
from typing import Any

_SPACE = "▁"


def llama_tokenizer(path: Path, config: dict[str, Any]) -> Any:
    """The `tokenizers.Tokenizer` of a model file. `config` is its tokenizer_config.json."""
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
