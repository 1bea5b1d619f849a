from types import SimpleNamespace

import pytest

from harmgauge.engine import progress
from harmgauge.engine.progress import Overall, Progress


@pytest.mark.parametrize("in_grid", [False, True])
def test_the_time_left_does_not_count_the_loading_of_a_model(monkeypatch, in_grid):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(progress, "time", clock)
    run = Progress(to_ask=10)
    shown = Overall([run]) if in_grid else run
    clock.monotonic = lambda: 60.0
    assert "left" not in str(shown)
    clock.monotonic = lambda: 65.0
    run.asked = run.graded = 1
    assert str(shown).endswith("0:00:45 left")
