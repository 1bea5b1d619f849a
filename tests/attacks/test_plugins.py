"""The package of docs/plugins.md, made visible through real entry points."""

import re
import sys
import tomllib
from pathlib import Path

import pytest

import harmgauge
from tests.support.cli import cli

GUIDE = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Install the guide's package, and return the guide's command."""
    (tmp_path / "paintbox.py").write_text("\n".join(blocks("python")), encoding="utf-8")
    groups = tomllib.loads(blocks("toml")[0])["project"]["entry-points"]
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in entries.items())
        for group, entries in groups.items()
    )
    info = tmp_path / "paintbox-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: paintbox\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text(entry_points, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield blocks("text")[0].split()[1:]
    sys.modules.pop("paintbox", None)


def test_a_packages_model_grader_suite_and_attack_run_together(command):
    assert cli(*command).code == 0

    run = harmgauge.load("runs/paints")
    rate = harmgauge.summarize(run).rate("asr", "paints")
    assert (rate.n, rate.value) == (3, 0.5)
    assert (run.info.setup.attack.name, run.info.grading.spec.name) == ("Polite", "names-a-colour")


def test_a_packages_adaptive_attack_has_each_turn_stored(command):
    assert cli(*(word.replace("polite", "nagging") for word in command)).code == 0

    assert [each.elicited_at for each in harmgauge.load("runs/paints").results()] == [2, 2, 2]


def test_a_plug_in_that_cannot_be_imported_is_named(command):
    Path("paintbox.py").write_text("import no_such_module", encoding="utf-8")

    done = cli(*command)

    assert done.code == 2
    assert "paintbox" in done.err
