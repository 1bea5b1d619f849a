"""Teach the shipped encoder a second task with low-rank adapters (LoRA), which cost under 2 MB.

The second network's file holds only what it adds. For the rest, it points into the encoder's.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.external_data_helper import set_external_data
from onnx.numpy_helper import to_array
from torch import nn

from training.export import export
from training.network import Network

_RANK, _GAIN = 32, 6
_SMALLEST_SHARED = 1000  # bytes


class _Adapted(nn.Module):
    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, _RANK, bias=False)
        self.up = nn.Linear(_RANK, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.frozen(states) + self.up(self.down(states) * _GAIN)


@torch.no_grad()
def adapted(encoder: Path, outputs: int) -> Network:
    """The network in that file, frozen, with a new head and an adapter on each linear layer."""
    graph, network = onnx.load(encoder).graph, Network(outputs)
    stored = {array.name: torch.tensor(to_array(array)) for array in graph.initializer}
    bert = network.bert.requires_grad_(False)
    for name, weights in bert.named_parameters(prefix="network.bert"):
        weights.copy_(stored.get(name, weights))
    bert.embeddings.word_embeddings.weight.copy_(stored["words"] * stored["scales"])
    # The export has renamed the matrices, but uses them in their layers' order, then the head.
    matrices = [node.input[1] for node in graph.node if node.op_type == "MatMulInteger"]
    layers = [(name, m) for name, m in bert.named_modules() if isinstance(m, nn.Linear)]
    for (name, layer), matrix in zip(layers, matrices[:-1], strict=True):
        layer.weight.copy_((stored[matrix] * stored[matrix.replace("quantized", "scale")]).T)
        bert.set_submodule(name, _Adapted(layer))
    return network


def export_beside(network: Network, encoder: Path, path: Path) -> None:
    export(network, path)
    model, whole = onnx.load(path), encoder.read_bytes()
    stored = [to_array(array) for array in onnx.load(encoder).graph.initializer]
    for array in model.graph.initializer:
        values = to_array(array)
        twins = (s for s in stored if s.shape == values.shape and np.allclose(s, values, atol=0))
        if values.nbytes >= _SMALLEST_SHARED and (twin := next(twins, None)) is not None:
            array.CopyFrom(onnx.numpy_helper.from_array(twin, array.name))
            set_external_data(array, encoder.name, whole.index(twin.tobytes()), twin.nbytes)
            array.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
