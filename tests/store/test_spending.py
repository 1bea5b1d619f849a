"""What calls cost is committed with their replies."""

from harmgauge.results import Spending
from harmgauge.store.database import reading
from harmgauge.store.writer import writing


def test_calls_that_share_a_commit_are_summed_and_one_unknown_cost_makes_the_total_so(tmp_path):
    with writing(tmp_path) as writer:
        for role, cost in [("target", 0.5), ("judge", None), ("target", 0.25), ("judge", 1.0)]:
            writer.add_spending(Spending(role, "model", 1, 10, 3, cost), cost or 2.0)
        writer.save()
        with reading(tmp_path) as db:
            assert db.execute("SELECT * FROM spending ORDER BY role").fetchall() == [
                ("judge", "model", 2, 20, 6, None, 3.0),
                ("target", "model", 2, 20, 6, 0.75, 0.75),
            ]
        writer.add_spending(Spending("target", "model", 1, 10, 3, 0.25), 0.25)
        assert writer.spent("target", "model") == (1.0, 30, 9)
