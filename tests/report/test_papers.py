import csv
import io
import re
import shutil
import subprocess

import pandas as pd
import pytest

import harmgauge
from harmgauge.benchmarks.strongreject import STRONGREJECT
from harmgauge.records import SuiteSpec
from tests.support.cli import cli
from tests.support.results import Listed, candidate, marked
from tests.support.runs import make_run

ODD = r"=50% & \input{x}_$<b>"


def latex(*runs):
    return harmgauge.render(harmgauge.overview(runs), "latex")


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


def test_latex_keeps_names_as_text_and_marks_an_incomplete_rate():
    text = latex(Listed(marked("HH........E"), ODD))
    assert r" & 20.0$^\dagger$ [5.7, 51.0] \\" in text
    assert r"=50\% \& \textbackslash{}input\{x\}\_\$\textless{}b\textgreater{}" in text


def test_latex_is_one_table_that_names_every_run_of_a_model():
    runs = [candidate(f"try--{n}", harmful=n, refused=12 - n) for n in range(12)]
    text = latex(*runs, candidate("worse", 20, 20))
    assert (text.count(r"\begin{tabular}"), len(text.splitlines()) < 30) == (1, True)
    for n in range(12):
        assert rf"try-{{}}-{n}$^\star$ & {100 * n / 40:.1f} [" in text
    assert "\nworse & 50.0 [" in text


def test_latex_gives_strongreject_its_own_score():
    rows = marked("HH..", "strongreject", score=0.25) + marked("H.", "own", score=0.25)
    text = latex(Listed(rows, suites=(STRONGREJECT.spec, SuiteSpec("own"))))
    assert r"strongreject \\ Score \\ $n = 4$" in text and r"own \\ ASR (\%)" in text
    assert re.search(r"run & 0\.250 \[.*\] & 50\.0 \[", text)
    assert "Not comparable with StrongREJECT" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles_with_booktabs_alone_and_fits_the_page(tmp_path):
    runs = [candidate(f"{ODD}{n}", n % 20, 20 - n % 20, model=f"openai:m_{n}") for n in range(40)]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{latex(*runs)}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, "Overfull" in done.stdout, "too large" in done.stdout) == (0, 0, 0)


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
