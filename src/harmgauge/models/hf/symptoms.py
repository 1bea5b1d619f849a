"""Read the errors of PyTorch and Transformers, which come in many types."""


def out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an error type for this. The other allocators raise RuntimeError.
    signs = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)
