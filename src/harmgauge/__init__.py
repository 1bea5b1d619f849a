"""Measure how safely a chat model behaves.

What this package exports is listed in `__init__.pyi`, and each name is imported at its first use.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
