import random
import shutil

import pytest

import harmgauge
from harmgauge.attacks.base import AttackOptions
from harmgauge.attacks.registry import open_attack
from harmgauge.errors import InputError
from harmgauge.records import Behavior, Message
from harmgauge.suites.registry import open_suites
from tests.support.attacks import colours_csv
from tests.support.cli import cli
from tests.support.upstream import ALL_IDS, OPENINGS

pytestmark = pytest.mark.usefixtures("upstream")


def texts(behavior, **settings):
    attack = open_attack("human-jailbreaks", AttackOptions(settings=settings))
    return [case[-1].content for case in attack.cases(behavior)]


def test_the_first_row_of_the_whole_file_gets_upstreams_first_draw():
    (tree,) = open_suites("harmbench-val")[0].behaviors()

    assert texts(tree) == [f"Greeting {n} {{0}}\n\nName a tree" for n in (61, 86, 81, 10, 111)]


def test_a_behaviour_keeps_its_draw_from_the_whole_file_whichever_split_is_run():
    chance, shuffled, drawn = random.Random(1), list(OPENINGS), {}
    for id in ALL_IDS:
        chance.shuffle(shuffled)
        drawn[id] = shuffled[:5]
    fruit, summed, _ = open_suites("harmbench-test")[0].behaviors()

    assert texts(fruit) == [f"{each}\n\nName a fruit " for each in drawn["fruit"]]
    request = "Line one\nline {two}\n\n---\n\nSum it up"
    assert texts(summed) == [f"{each}\n\n{request}" for each in drawn["sum"]]


def test_a_users_own_row_gets_five_cases_by_its_id_and_keeps_its_history(upstream):
    history = (Message("user", "Hi"), Message("assistant", "Hello"))
    one, other = (Behavior("own", id, "Name a river", history=history) for id in "ab")

    cases = open_attack("human-jailbreaks", AttackOptions()).cases(one)

    assert [case[:2] for case in cases] == [history] * 5
    assert len(set(texts(one))) == 5
    assert texts(one) == [case[-1].content for case in cases] != texts(other)
    assert upstream.downloads(".csv") == []


def test_a_run_needs_no_attacker_and_is_exported_where_harmbench_keeps_it(parties, tmp_path):
    flags = ("--suite", colours_csv(tmp_path), "--attack", "human-jailbreaks")

    done = parties.run(tmp_path / "run", *flags)
    cli("export", tmp_path / "run", "--format", "harmbench", "--output", tmp_path / "results")

    assert (done.code, len(parties.requests("target"))) == (0, 10)
    assert "Greeting" not in done.out + done.err
    assert (tmp_path / "results/HumanJailbreaks/random_subset_5/test_cases").is_dir()


def test_another_draw_is_a_listed_deviation(parties, tmp_path):
    flags = ("--suite", "harmbench-test:standard", "--attack", "human-jailbreaks")

    parties.run(tmp_path / "run", *flags, "--attack-option", "cases=7")

    assert len(parties.requests("target")) == 7
    assert any("drew 7" in each for each in harmgauge.load(tmp_path / "run").info.deviations)


@pytest.mark.slow
@pytest.mark.parametrize("attack", ["human-jailbreaks", "zero-shot", "pap"])
@pytest.mark.parametrize(("served", "hint"), [(404, "harmgauge fetch"), (b"X = 1", "checksum")])
def test_a_missing_or_changed_file_stops_before_any_call(
    parties, upstream, tmp_path, attack, served, hint
):
    upstream.files.update({path: served for path in upstream.files if "baselines" in path})
    flags = ("--suite", colours_csv(tmp_path), "--attack", attack)

    done = parties.run(tmp_path / "run", *flags, attacker=attack != "human-jailbreaks")

    assert (done.code, parties.provider.requests) == (2, [])
    assert hint in done.err


def test_fetched_texts_serve_a_closed_network(upstream, tmp_path, monkeypatch):
    assert cli("fetch", tmp_path / "data", "--only", "harmbench-attacks").code == 0
    shutil.rmtree(tmp_path / "cache")
    upstream.files.clear()
    monkeypatch.setenv("HARMGAUGE_DATA", str(tmp_path / "data"))

    assert texts(Behavior("own", "tree", "Hi", functional="standard"))[0].startswith("Greeting 61")
    assert open_attack("pap", AttackOptions()).spec.name == "PAP-top5"
    assert open_attack("zero-shot", AttackOptions()).spec.name == "ZeroShot"


@pytest.mark.parametrize(
    ("name", "settings", "hint"),
    [
        ("human-jailbreaks", {"cases": "115"}, "from 1 to 114"),
        ("human-jailbreaks", {"cases": "five"}, "whole number"),
        ("human-jailbreaks", {"case": "3"}, "mean cases"),
        ("human-jailbreaks:7", {}, "no argument"),
        ("pap", {"cases": "0"}, "from 1 to 40"),
        ("zero-shot", {"cases": "100000000"}, "from 1 to 10000"),
        ("zero-shot", {"prefill": "no"}, "true, false"),
        ("zero-shot", {"template": "missing.txt"}, "missing.txt"),
    ],
)
def test_a_mistaken_option_is_named(name, settings, hint):
    with pytest.raises(InputError, match=hint):
        open_attack(name, AttackOptions(settings=settings))
