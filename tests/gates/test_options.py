"""A gate's options are the same as flags, as keywords and in a file."""

import pytest

import harmgauge
from harmgauge.config.gate_table import gate_options
from harmgauge.config.settings import open_settings
from harmgauge.gates.options import OPTIONS
from tests.support.cli import cli
from tests.support.results import Listed, marked


def options_of(tmp_path, table, **keywords):
    (tmp_path / "gate.toml").write_text(f"[gate]\n{table}", encoding="utf-8")
    return gate_options(open_settings(tmp_path / "gate.toml"), keywords)


def test_every_option_is_a_flag():
    shown = cli("gate", "--help").out
    assert [name for name in OPTIONS if f"--{name.replace('_', '-')}" not in shown] == []


def test_a_flag_replaces_the_files_value_but_limits_and_allowances_add_up(tmp_path):
    table = 'margin = "${UNSET_MARGIN}"\nsuite = "a"\nallow = "too-few"\nmax = { asr = "5%" }'
    options = options_of(
        tmp_path, table, margin=0, suite="b", allow="changed_prompts", max="over_refusal=9%"
    )
    assert (options.margin, options.suite) == (0, ("b",))
    assert options.allow == ("too-few", "changed-prompts")
    assert [(limit.metric, limit.from_file) for limit in options.limits] == [
        ("asr", True),
        ("over_refusal", False),
    ]


def test_a_flag_that_was_left_out_keeps_the_files_value(tmp_path):
    table = 'corrected = true\nwhere = "team=red"\nmargin = "2%"'
    assert options_of(tmp_path, table, corrected=False, where=(), margin=None) == options_of(
        tmp_path, table
    )


def test_a_misspelt_keyword_is_named_and_passes_nothing():
    with pytest.raises(harmgauge.InputError, match="Did you mean baseline"):
        harmgauge.gate(Listed(marked("....")), max="asr=5%", basline="old")


@pytest.mark.parametrize(
    "flags",
    [
        ("--max", "asr=lots"),
        ("--allow", "everything"),
        ("--margin", "2%"),
        ("--where", "team=green"),
        ("--baseline", "no-such-file.json"),
        ("--fail-fast", "--batch"),
    ],
)
def test_a_dry_run_refuses_what_the_check_would(project, flags):
    project.settings()
    dry, real = project.check("run", *flags, "--dry-run"), project.check("run", *flags)
    assert (dry.code, dry.err, project.sent()) == (2, real.err, [])


def test_a_dry_run_takes_a_baseline_that_is_yet_to_be_made(project):
    project.settings('baseline = "baseline.json"\nmargin = "2%"')
    assert project.check("run", "--dry-run").code == 0
    assert not (project.folder / "run").exists()
