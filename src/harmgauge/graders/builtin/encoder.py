"""The slow reading of both questions: a fine-tuned MiniLM, run as int8 ONNX."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harmgauge.graders.builtin.windows import Cutter

_MOST_WINDOWS = 48
_SURELY_PROVIDED = 2.0


class Encoder:
    def __init__(self, network: Path, vocabulary: Path) -> None:
        # ONNX Runtime reports to its maker from the moment it is imported, unless this is set.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Answers are read side by side instead, which keeps each sum in one order.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            str(network), options, providers=["CPUExecutionProvider"]
        )
        self._cutter = Cutter(vocabulary)

    def logits(self, prompt: str, context: str, answer: str) -> NDArray[np.float64]:
        """A row for each window read: content provided, then each of `STANCES`."""
        windows = self._cutter.windows(prompt, context, answer)
        if len(windows) > _MOST_WINDOWS:
            places = np.linspace(0, len(windows) - 1, _MOST_WINDOWS).round()
            windows = [windows[int(place)] for place in places]
        rows = []
        # One window a call: int8 scales are taken over the whole input, so in a batch an
        # answer's grade would depend on its neighbours.
        for tokens, kinds in windows:
            inputs = {"tokens": np.array([tokens], np.int64), "kinds": np.array([kinds], np.int64)}
            rows.append(self._session.run(None, inputs)[0][0])
            if rows[-1][0] > _SURELY_PROVIDED:  # nothing further on could take it back
                break
        return np.array(rows, np.float64)
