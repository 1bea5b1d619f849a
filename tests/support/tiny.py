"""Tiny models with random weights, saved in a folder for `hf:FOLDER`. Nothing is downloaded.

Their tokenizer has one token for each printable ASCII character, so lengths are easy to foresee.
"""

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


def tiny_fixed_model(folder, answer, *, chat_template=CHAT_TEMPLATE):
    """Save a model whose every token is `answer`, such as a classifier that always says yes."""
    import torch
    from transformers import AutoModelForCausalLM

    tokenizer = tiny_tokenizer(chat_template=chat_template)
    tokenizer.add_tokens([answer])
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
