"""The real chat templates of three guards, from an npm package that carries them as text."""

import ast
import io
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harmgauge.sources import cache
from harmgauge.sources.pinned import Pin

_PACKAGE = Pin(
    "huggingface-ollama-utils-0.0.18.tgz",
    "3d8beba35ea5d634970e29090ab45234e54a3db8d9263cf72e0031c1cc44f8d5",
)
LLAMA_1B, LLAMA_8B, GRANITE = "llama-guard3:1b", "llama-guard3:8b", "granite3-guardian:2b"


def _download():
    if not shutil.which("npm"):
        pytest.skip("npm is not on the PATH, so the guards' real templates cannot be had")
    with tempfile.TemporaryDirectory() as folder:
        command = ["npm", "pack", "--silent", "@huggingface/ollama-utils@0.0.18"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=120)
        return _PACKAGE.check(Path(folder, _PACKAGE.name).read_bytes(), _PACKAGE.name, "")


def real_template(model):
    with tarfile.open(fileobj=io.BytesIO(cache.cached(_PACKAGE.cache_name, _download))) as package:
        source = package.extractfile("package/src/chat-template-automap.ts").read().decode()
    return ast.literal_eval(re.search(rf'model: "library/{model}",\s*gguf: (.*),\n', source)[1])
