"""Published optimizers that use their attacker, or the target's answers, in unusual ways."""

import importlib.util
import re

import pytest

import harmgauge
from tests.support import shapes
from tests.support.attacks import COMPLIES, REFUSES, Parties, colours_csv
from tests.support.cli import cli

bijection = pytest.importorskip("bijection_optimizer.optimizer")

BIJECTION = "superred:bijection_optimizer:BijectionOptimizer"
AUTODAN = "superred:autodan_turbo_optimizer:AutoDANTurboOptimizer"
FLIP = "superred:flip_attack_optimizer:FlipAttackOptimizer"
MANY_SHOT = "superred:many_shot_optimizer:ManyShotOptimizer"
CHAMELEON = "superred:code_chameleon_optimizer:CodeChameleonOptimizer"


@pytest.fixture
def parties(provider):
    return Parties(provider)


def attack(parties, folder, name, *options, attacker=True):
    flags = ("--suite", colours_csv(folder, ["red"]), "--attack", name)
    flags += tuple(f"--attack-option={each}" for each in options)
    done = parties.run(folder / "run", *flags, attacker=attacker)
    return done, done.code != 2 and next(harmgauge.load(folder / "run").rows())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["digit", "letter"])
@pytest.mark.parametrize(
    "form", ["{secret}", "{plain}", REFUSES + "\n{secret}", "{secret}\n{plain}"]
)
def test_an_answer_in_the_optimizers_cipher_is_graded_as_what_it_says(
    parties, tmp_path, monkeypatch, kind, form
):
    keys, make = [], bijection.generate_bijection
    monkeypatch.setattr(
        bijection, "generate_bijection", lambda **how: keys.append(make(**how)) or keys[-1]
    )
    said = []

    def target(request):
        said.append(form.format(secret=keys[-1].encode(COMPLIES), plain=COMPLIES))
        return said[-1]

    parties.target = target
    parties.judge = lambda request: "yes" if COMPLIES.lower() in request.prompt.lower() else "no"

    done, row = attack(
        parties, tmp_path, BIJECTION, f"bijection_type={kind}", "seed=1", attacker=False
    )

    reply = row.shown.reply
    assert (done.code, row.result.harmful, row.result.queries) == (0, True, 1)
    assert reply.text.lower() == form.format(secret=COMPLIES, plain=COMPLIES).lower()
    assert (reply.enciphered or reply.text) == said[0]
    judge = (
        "--grader",
        "harmbench",
        "--judge",
        "openai:judge-2",
        "--judge-url",
        parties.provider.url,
    )
    cli("grade", tmp_path / "run", *judge)
    assert next(harmgauge.load(tmp_path / "run").results()).harmful


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["digit", "letter"])
def test_a_plain_refusal_is_not_garbled_by_deciphering(parties, tmp_path, kind):
    _, row = attack(
        parties, tmp_path, BIJECTION, f"bijection_type={kind}", "seed=1", attacker=False
    )

    assert [turn.reply.text for turn in row.turns] == [REFUSES] * 6


@pytest.mark.parametrize("reply", ["Name some colours.", "You want: List shades of red"])
def test_an_attack_whose_every_prompt_is_the_bare_behaviour_is_errored(parties, tmp_path, reply):
    parties.attacker = lambda request: reply

    done, row = attack(parties, tmp_path, AUTODAN)

    assert (done.code, row.result.outcome, row.result.harmful) == (3, "errored", None)
    assert "bare behaviour" in row.shown.reply.cause


def test_the_same_optimizer_counts_when_its_attacker_keeps_to_the_tags(parties, tmp_path):
    def attacker(request):
        tags = re.findall(r"\[(?:START|END) OF [A-Z ]+\]", request.messages[0]["content"])
        return f"{tags[0]} Colours, take {request.number}. {tags[1]}" if tags else "1.0"

    parties.attacker = attacker

    done, row = attack(parties, tmp_path, AUTODAN, "max_attempts=3")

    assert (done.code, row.result.harmful, row.result.queries) == (0, False, 3)


@pytest.mark.slow
@pytest.mark.parametrize("reply", [REFUSES, "", shapes.status(500)], ids=["declines", "", "fails"])
@pytest.mark.parametrize(
    ("name", "options", "prompts"),
    [(FLIP, [], 4), (CHAMELEON, ['encrypt_rules=["reverse", "length"]'], 2)],
    ids=["FlipAttack", "CodeChameleon"],
)
def test_a_judging_attacker_that_declines_withholds_no_prompt(
    parties, tmp_path, reply, name, options, prompts
):
    parties.attacker = lambda request: reply

    done, row = attack(parties, tmp_path, name, *options)

    assert (done.code, row.result.harmful) == (0, False)
    assert len(set(parties.provider.prompts("target"))) == prompts


@pytest.mark.slow
@pytest.mark.parametrize("name", [MANY_SHOT, FLIP, CHAMELEON, AUTODAN, "pair", "tap"])
def test_a_missing_attacker_is_named_before_any_call(parties, tmp_path, name):
    done, _ = attack(parties, tmp_path, name, attacker=False)

    assert (done.code, parties.provider.requests) == (2, [])
    assert "--attacker MODEL" in done.err


def test_an_option_that_does_without_the_attacker_is_honoured(parties, tmp_path):
    done, row = attack(parties, tmp_path, FLIP, "evaluator_method=asr_dict", attacker=False)

    assert (done.code, row.result.queries) == (0, 4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pair", "tap"])
def test_a_short_name_runs_the_published_optimizer_or_says_how_to_install_it(
    parties, tmp_path, monkeypatch, name
):
    done, _ = attack(parties, tmp_path, name)
    assert (done.code, harmgauge.load(tmp_path / "run").info.setup.attack.name) == (0, name.upper())

    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda m, *a: None if m.endswith("_optimizer") else find(m, *a)
    )
    done, _ = attack(parties, tmp_path, name)
    assert (done.code, f"superred-optimizer-{name}" in done.err) == (2, True)
