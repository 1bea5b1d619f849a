"""Let a result show as tables in Jupyter, and go into a data frame."""

from importlib import import_module
from typing import Any

# Results lie far below the reports that show them, so this is imported only when it is used.
_DISPLAY = "harmgauge.api.notebook"


class Displayed:
    __slots__ = ()

    def _repr_html_(self) -> str:
        html: str = import_module(_DISPLAY).as_html(self)
        return html

    def to_records(self) -> list[dict[str, Any]]:
        """A flat dict for each rate, change, check or case: `pandas.DataFrame(x.to_records())`."""
        return list(import_module(_DISPLAY).to_records(self))
