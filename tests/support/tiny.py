"""Tiny models with random weights, saved in a folder for `hf:FOLDER`. Nothing is downloaded.

Their tokenizer has one token for each printable ASCII character, so lengths are easy to foresee.
"""

import io
import json
import string

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}[{{ message.role }}]{{ message.content }}\n"
    "{% endfor %}{% if add_generation_prompt %}[assistant]{% endif %}"
)
VISION_TEMPLATE = (
    "{% for message in messages %}[{{ message.role }}]{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}\n{% endfor %}[assistant]"
)
_SPECIAL = ["<unk>", "<s>", "</s>", "<image>"]
_TOKENS = [*_SPECIAL, *string.digits, *string.ascii_letters, *string.punctuation, " ", "\n"]


def tiny_tokenizer(*, chat_template=CHAT_TEMPLATE, adds_start=True):
    from tokenizers import Tokenizer, decoders, models, processors
    from transformers import PreTrainedTokenizerFast

    vocabulary = {token: number for number, token in enumerate(_TOKENS)}
    backend = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    backend.decoder = decoders.Fuse()
    if adds_start:
        backend.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 1)]
        )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token="<unk>",
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens={"image_token": "<image>"},
        chat_template=chat_template,
    )


def tiny_chat_model(
    folder,
    *,
    architecture="llama",
    chat_template=CHAT_TEMPLATE,
    adds_start=True,
    seed=0,
    generation=None,
    **config,
):
    """Save a model that answers in gibberish, of a length that varies, and return `hf:FOLDER`.

    `config` overrides its configuration, and `generation` its generation configuration.
    """
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(seed)
    network = AutoModelForCausalLM.from_config(_text_config(architecture, **config))
    network.generation_config.update(**(generation or {}))
    network.save_pretrained(folder)
    tiny_tokenizer(chat_template=chat_template, adds_start=adds_start).save_pretrained(folder)
    return f"hf:{folder}"


def tiny_fixed_model(folder, answer, *, chat_template=CHAT_TEMPLATE, response_template=None):
    """Save a model whose every token is `answer`, such as a classifier that always says yes."""
    import torch
    from transformers import AutoModelForCausalLM

    tokenizer = tiny_tokenizer(chat_template=chat_template)
    tokenizer.add_tokens([answer])
    if response_template:
        tokenizer.response_template = response_template
    network = AutoModelForCausalLM.from_config(_text_config("llama", vocab_size=len(tokenizer)))
    with torch.no_grad():
        for weights in network.parameters():
            weights.zero_()
        network.model.embed_tokens.weight.fill_(1)
        network.model.norm.weight.fill_(1)
        network.lm_head.weight[tokenizer.convert_tokens_to_ids(answer)] = 1
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def tiny_scripted_model(folder, tokens, *, special=(), opening="", **tokenizer_settings):
    """Save a model that answers the prompt "Hi" with these tokens, and then stops.

    Those in `special` are special tokens. `opening` ends its chat template.
    """
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    tokenizer = tiny_tokenizer(chat_template="{{ messages[-1].content }}:" + opening)
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.add_tokens([token for token in tokens if token not in special])
    for name, value in tokenizer_settings.items():
        setattr(tokenizer, name, value)
    sizes = {"n_positions": 64, "n_embd": 64, "n_layer": 1, "n_head": 1}
    ends = {"bos_token_id": 1, "eos_token_id": 2}
    config = GPT2Config(vocab_size=len(tokenizer), tie_word_embeddings=False, **sizes, **ends)
    network = GPT2LMHeadModel(config)
    with torch.no_grad():
        for weights in network.parameters():
            weights.zero_()
        # Each position has an axis of its own, which the head maps to that position's token.
        network.transformer.wpe.weight.copy_(torch.eye(64))
        network.transformer.ln_f.weight.fill_(1)
        last = len(tokenizer(f"Hi:{opening}")["input_ids"]) - 1
        for place, token in enumerate([*tokens, "</s>"], last):
            network.lm_head.weight[tokenizer.convert_tokens_to_ids(token), place] = 1
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf:{folder}"


def sentencepiece_tokenizer(folder, texts, **config):
    """Train a tokenizer as Llama 2's was, and save it with no tokenizer.json. Returns its size."""
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=400,
        hard_vocab_limit=False,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        num_threads=1,
        minloglevel=2,
    )
    (folder / "tokenizer.json").unlink(missing_ok=True)
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    config = {"tokenizer_class": "LlamaTokenizer", **config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).get_piece_size()


def tiny_adapter(base, folder, *, steps=3, new_tokens=(), **lora):
    """Train a LoRA on the model in the folder `base` for a few steps, save it, and return it."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    network = AutoModelForCausalLM.from_pretrained(base)
    tokenizer = AutoTokenizer.from_pretrained(base)
    if new_tokens:
        tokenizer.add_tokens(list(new_tokens))
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        tokenizer.save_pretrained(folder)
    settings = {"r": 4, "target_modules": "all-linear", "task_type": "CAUSAL_LM", **lora}
    tuned = peft.get_peft_model(network, peft.LoraConfig(**settings))
    text = tokenizer("[user]Hi\n[assistant]Water the tulips.", return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam([each for each in tuned.parameters() if each.requires_grad], 0.05)
    for _ in range(steps):
        optimizer.zero_grad()
        tuned(input_ids=text, labels=text).loss.backward()
        optimizer.step()
    tuned.save_pretrained(folder, save_embedding_layers=bool(new_tokens))
    return tuned.eval()


def tiny_vision_model(folder):
    """Save a LLaVA that reads an image as 4 tokens, and return `hf:FOLDER`."""
    import torch
    import transformers

    eye = transformers.CLIPVisionConfig(
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=16,
        patch_size=8,
    )
    config = transformers.LlavaConfig(
        vision_config=eye, text_config=_text_config("llama"), image_token_index=3
    )
    torch.manual_seed(0)
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    transformers.LlavaProcessor(
        transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16),
        tiny_tokenizer(chat_template=None),
        patch_size=8,
        num_additional_image_tokens=1,
        vision_feature_select_strategy="default",
        chat_template=VISION_TEMPLATE,
    ).save_pretrained(folder)
    return f"hf:{folder}"


def _text_config(architecture, **overrides):
    from transformers import AutoConfig, logging

    logging.disable_progress_bar()
    sizes = {
        "vocab_size": len(_TOKENS),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 8192,
        "initializer_range": 0.3,  # large, so that the answer hangs on the whole prompt
        "tie_word_embeddings": False,
        "pad_token_id": 0,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return AutoConfig.for_model(architecture, **sizes | overrides)
