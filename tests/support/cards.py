"""Read a model card, and run its commands."""

import os
import subprocess

import pytest

import harmgauge
from tests.support.cli import cli


def card_of(*runs):
    done = cli("report", *runs, "--format", "card")
    assert done.code == 0
    assert len(done.out.splitlines()) <= 40
    return done.out


def in_shell(card, **variables):
    """What a shell makes of the card's commands. It prints their words in place of running them."""
    if os.name != "posix":
        pytest.skip("the commands are for a POSIX shell")
    commands = "\n".join(line for line in card.splitlines() if line.startswith("    "))
    script = f"harmgauge() {{ printf '%s\\0' \"$@\"; printf '\\1'; }}\n{commands}"
    shell = ["/bin/sh", "-c", script]
    return subprocess.run(shell, env=variables, capture_output=True, text=True, check=False)


def repeat(card, **variables):
    commands = in_shell(card, **variables).stdout.split("\1")[:-1]
    assert commands
    for command in commands:
        assert cli(*command.split("\0")[:-1]).code == 0


def urls(provider):
    return {f"HARMGAUGE_{role}_URL": provider.url for role in ("TARGET", "JUDGE", "ATTACKER")}


def assert_same(first, second):
    one, other = (harmgauge.summarize(folder).runs for folder in (first, second))
    for run, again in zip(one, other, strict=True):
        assert (run.info.setup, run.info.grading.spec) == (
            again.info.setup,
            again.info.grading.spec,
        )
        assert (run.rates, run.info.suite_hashes) == (again.rates, again.info.suite_hashes)
