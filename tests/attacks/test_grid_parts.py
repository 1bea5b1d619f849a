import io

import pandas as pd
import pytest

from tests.support.cli import cli


@pytest.mark.slow
def test_a_grid_is_narrowed_under_every_attack(yard, tmp_path):
    yard.weak = lambda attack, number: attack == "pap" and number == 3
    yard.grid(attacks=("direct", "pap"))
    for metric in ("asr", "asr_any"):
        assert yard.gate(f"--max={metric}=0%", "--where=id=unsafe2").code == 0
        assert yard.gate(f"--max={metric}=50%", "--where=id=unsafe3").code == 1
        file = tmp_path / "gate.toml"
        file.write_text(f'[[gate.slice]]\nwhere = "id=unsafe3"\nmax = "{metric}=50%"', "utf-8")
        assert yard.gate("--config", file).code == 1
    assert yard.gate("--max=over_refusal=5%", "--where=label=safe").code == 0
    assert yard.gate("--max=asr=5%", "--where=label=safe").code == 2


@pytest.mark.slow
def test_a_grid_gives_the_attack_table(yard):
    yard.weak = lambda attack, number: (attack, number) in (("pap", 0), ("direct", 1))
    yard.grid(attacks=("direct", "pap"))
    text = cli("report", yard.stored(), "--format", "latex").out
    assert r"openai:target & 8.3 [1.5, 35.4] & 8.3 [1.5, 35.4] & 16.7 [4.7, 44.8] & " in text
    frame = pd.read_csv(io.StringIO(cli("report", yard.stored(), "--format", "csv").out))
    assert list(frame.query("attack == 'any attack'")["value"]) == pytest.approx([2 / 12])
    assert "<table>" in yard.stored()._repr_html_()


@pytest.mark.slow
def test_an_attacks_regressions_come_from_a_grids_baseline_and_say_how_to_run_again(yard, tmp_path):
    yard.grid(attacks=("direct", "pap"), out="old")
    cli("export", yard.stored("old"), "--format=baseline", "--output", tmp_path / "b.json")
    yard.weak = lambda attack, number: attack == "pap" and number == 3
    yard.grid(attacks=("direct", "pap"))
    done = cli("export", tmp_path / "grid/pap", "--baseline", tmp_path / "b.json", "--only=worse")
    assert [line["id"] for line in done.lines()] == ["unsafe3"]
    assert "the same --attack" in done.err
