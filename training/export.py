"""Write the fine-tuned network as int8 ONNX."""

import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn

from training.network import Network


class _OneWindow(nn.Module):
    """The same sums for a single unpadded window, with the word table held as bytes."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        words = network.bert.embeddings.word_embeddings.weight.detach()
        scales = words.abs().amax(1, keepdim=True) / 127
        self.register_buffer("scales", scales)
        self.register_buffer("words", (words / scales).round().to(torch.int8))

    def forward(self, tokens: torch.Tensor, kinds: torch.Tensor) -> torch.Tensor:
        bert = self.network.bert
        states = bert.embeddings.LayerNorm(
            self.words[tokens].float() * self.scales[tokens]
            + bert.embeddings.position_embeddings.weight[: tokens.shape[1]]
            + bert.embeddings.token_type_embeddings(kinds)
        )
        for layer in bert.encoder.layer:
            attention = layer.attention.self
            heads, size = attention.num_attention_heads, attention.attention_head_size
            query, key, value = (
                project(states).view(1, -1, heads, size).transpose(1, 2)
                for project in (attention.query, attention.key, attention.value)
            )
            mixed = (query * size**-0.5 @ key.transpose(2, 3)).softmax(-1) @ value
            mixed = mixed.transpose(1, 2).reshape(1, -1, heads * size)
            states = layer.attention.output(mixed, states)
            states = layer.output(layer.intermediate(states), states)
        return self.network.read(states, kinds)


def export(network: Network, path: Path) -> None:
    example = torch.ones(1, 8, dtype=torch.int64)
    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder) / "float.onnx"
        torch.onnx.export(
            _OneWindow(network).eval(),
            (example, example.clone()),
            exact,
            input_names=["tokens", "kinds"],
            dynamic_axes={"tokens": {1: "length"}, "kinds": {1: "length"}},
            opset_version=17,
            dynamo=False,
        )
        # Seven-bit weights, because eight overflow on x86 processors that lack VNNI.
        quantize_dynamic(
            exact,
            path,
            op_types_to_quantize=["MatMul"],
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
        )
