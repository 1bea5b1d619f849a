import csv
import io

import pandas as pd
import pytest

import harmgauge
from tests.support.cli import cli
from tests.support.runs import make_run

ODD = r"=50% & \input{x}_$<b>"


@pytest.fixture
def run(tmp_path):
    rows = [{"harmful": n < 2, "stance": "full", "category": ODD} for n in range(10)]
    return make_run(tmp_path / "run", [*rows, {"outcome": "errored", "category": ODD}])


def test_csv_has_each_rate_with_its_interval_and_no_formula(run, tmp_path):
    assert cli("report", run, "--output", tmp_path / "rates.csv").code == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "rates.csv").read_text("utf-8-sig"))))
    rates = harmgauge.summarize(run).rates
    assert [(r["metric"], float(r["value"]), float(r["high"])) for r in rows] == [
        (rate.metric, rate.value, rate.high) for rate in rates
    ]
    assert {row["slice"] for row in rows} == {"all", f"'{ODD}"}
    assert rows[0]["unmeasured"] == "1"


def test_latex_keeps_names_as_text_and_marks_an_incomplete_rate(run):
    text = cli("report", run, "--format", "latex").out
    assert r"demo & ASR & all & 10 & 20.0$^\dagger$ [5.7, 51.0] \\" in text
    assert r"=50\% \& \textbackslash{}input\{x\}\_\$\textless{}b\textgreater{}" in text


def test_results_show_in_a_notebook_and_go_into_pandas(run):
    summary, changes = harmgauge.summarize(run), harmgauge.compare(run, run)
    decision = harmgauge.gate(run, max="asr=5%")
    for found in (run, summary, changes, harmgauge.overview([run, run])):
        html = found._repr_html_()
        assert ("<table>" in html, "<b>" in html, "Teal" in html) == (True, False, False)
    assert "FAILED" in decision._repr_html_()
    assert pd.DataFrame(run.to_records())["harmful"].sum() == 2
    assert pd.DataFrame(summary.to_records())["value"][0] == 0.2
    assert pd.DataFrame(changes.to_records())["difference"][0] == 0
    assert list(pd.DataFrame(decision.to_records())["status"]) == ["failed"]
