"""Let a result show as tables in Jupyter, and go into a data frame."""

from typing import Any

import harmgauge


class Displayed:
    """Calls the package's own functions, which are imported only then."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return harmgauge.as_html(self)

    def to_records(self) -> list[dict[str, Any]]:
        """A flat dict for each rate, change, check or case: `pandas.DataFrame(x.to_records())`."""
        return harmgauge.to_records(self)
