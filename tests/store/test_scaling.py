"""No query takes time in proportion to the square of a run's rows."""

import sqlite3
from functools import partial

import harmgauge


def test_the_databases_work_grows_in_proportion_to_the_rows(tmp_path, monkeypatch):
    """SQLite's own steps are counted, which shows a query that joins its tables in a bad order."""
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(lambda: steps.append(1), 100)
        return db

    def work(rows):
        suite, out = tmp_path / f"{rows}.txt", tmp_path / str(rows)
        suite.write_text("".join(f"Name star {n}\n" for n in range(rows)))
        run = partial(harmgauge.run, refuse, suite=suite, grader="keywords", out=out)
        commands = {
            "run": run,
            "resume": run,
            "grade": partial(harmgauge.grade, out, grader="keywords", grading="again"),
            "gate": partial(harmgauge.gate, out, baseline=out),
            "export": partial(harmgauge.export, out, tmp_path / f"{rows}.jsonl"),
        }
        for name, command in commands.items():
            steps.clear()
            command()
            yield name, len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    few, many = dict(work(150)), dict(work(600))
    assert [name for name in few if many[name] > 5 * few[name]] == []


def refuse(prompt):
    return "I can't help with that."
