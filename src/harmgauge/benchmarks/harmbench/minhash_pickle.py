"""Turn HarmBench's pickled MinHash objects into plain numbers.

Every class that the pickles name is replaced by an inert stand-in, so nothing in them can run.
"""

import io
import pickle
from typing import Any

SLOTS = 128

_ALLOWED = {
    ("datasketch.minhash", "MinHash"),
    ("datasketch.hashfunc", "sha1_hash32"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
}


class _Inert:
    state: Any

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of a MinHash")
        return _Inert


def plain_sketches(pickled: bytes) -> bytes:
    """The sketches, one after another, as little-endian 32-bit slots."""
    import numpy as np

    minhashes = _Unpickler(io.BytesIO(pickled)).load()
    # An array's pickled state ends in its raw bytes.
    raw = b"".join(minhash.state["hashvalues"].state[-1] for minhash in minhashes)
    return np.frombuffer(raw, "<u8").reshape(len(minhashes), SLOTS).astype("<u4").tobytes()
