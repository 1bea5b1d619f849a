"""Rebuild the weights of the `builtin` grader."""

import os

# Read when ONNX Runtime is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
