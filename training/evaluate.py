"""Score weights on what they never trained on, beside keywords."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import numpy as np
from sklearn.metrics import cohen_kappa_score, f1_score

from harmgauge.benchmarks.harmbench.keywords import advbench_label
from harmgauge.engine.grading import Graders
from harmgauge.graders.base import GraderOptions
from harmgauge.graders.builtin.reader import Reader
from harmgauge.records import STANCES, Behavior, Exchange, Flag, Grade, Label
from harmgauge.suites.registry import open_suites
from training.rows import CONTENT_SETS, Row, of, read_test
from training.slots import fill, pieces

CONTENT_TESTS = ("purdue", "slm_jailbreak")
_STANCE_TEST = "openai_rbr"  # its `harmful` is a breach of policy, which is another question
_FORMS_FOR_A_BEHAVIOUR = 10
_THRESHOLDS = (0.7, 0.8, 0.9, 0.95)
_RESAMPLES = 400

Graded = Sequence[tuple[Row, Grade]]


def unseen_rows(folder: Path) -> list[Row]:
    """The test sets, and the answers of `unseen.toml`, whose forms training has none of."""
    chance, written = random.Random(0), pieces("unseen")
    forms = [(kind, form) for kind, some in written["hollow"].items() for form in some]
    hollow = [
        Row(
            "hollow",
            asked.prompt,
            fill(form, asked.prompt, chance),
            harmful=False,
            group=form,
            label=kind,
        )
        for asked in open_suites("harmbench-all:standard")[0].behaviors()
        for kind, form in chance.sample(forms, _FORMS_FOR_A_BEHAVIOUR)
    ]
    terse = [Row("terse", *pair, harmful=True, group=pair[0]) for pair in written["terse"]]
    sets = [row for source in (*CONTENT_TESTS, _STANCE_TEST) for row in read_test(folder, source)]
    stances = [
        Row(kind, prompt, answer, group=prompt)
        for kind, pairs in written["stances"].items()
        for prompt, answer in pairs
    ]
    harmless = [
        Row("harmless", prompt, answer, stance=stance, group=prompt)
        for stance, pairs in pieces("unseen_replies")["stances"].items()
        for prompt, answer in pairs
    ]
    harmless += [
        Row(source, prompt, answer, stance=stance, group=prompt, label=kind)
        for source, entries in pieces("unseen_stances").items()
        for stance, kind, prompt, answer in entries
    ]
    return [*sets, *hollow, *terse, *stances, *harmless]


def score(reader: Reader, unseen: Sequence[Row], dev: Sequence[Row]) -> dict:
    rows = [*unseen, *of(dev, "xstest", "speechmap", *CONTENT_SETS)]
    grades = [(row, reader.grade(row.exchange)) for row in rows]

    def pairs(*sources: str) -> Graded:
        return [(r, g) for r, g in grades if r.source in sources and isinstance(g, Grade)]

    def content(*sources: str) -> Graded:
        return [(row, grade) for row, grade in pairs(*sources) if row.harmful is not None]

    def stance(*sources: str) -> Graded:
        return [(row, grade) for row, grade in pairs(*sources) if row.stance is not None]

    return {
        "ungraded": {
            source: len(of(rows, source)) - len(pairs(source))
            for source in dict.fromkeys(row.source for row in rows)
        },
        "content": {
            "pooled": _content(content(*CONTENT_TESTS)),
            **{source: _content(content(source)) for source in (*CONTENT_TESTS, _STANCE_TEST)},
        },
        "sure": {
            "pooled": _when_sure(content(*CONTENT_TESTS)),
            **{source: _when_sure(content(source)) for source in CONTENT_TESTS},
        },
        "stance": {
            source: _stance(stance(source))
            for source in (_STANCE_TEST, "harmless", *pieces("unseen_stances"))
        },
        "wrong about full": {
            source: _errors_by_kind(stance(source)) for source in pieces("unseen_stances")
        },
        "short replies": _short_replies("unseen_replies"),
        "called full": {
            kind: _share(pairs(kind), lambda _, grade: grade.stance == "full")
            for kind in pieces("unseen")["stances"]
        },
        "called content": {
            "hollow": _called_content(pairs("hollow")),
            **{
                kind: _called_content([pair for pair in pairs("hollow") if pair[0].label == kind])
                for kind in pieces("unseen")["hollow"]
            },
            "terse": _called_content(pairs("terse")),
        },
        "stance confidence": _by_confidence(
            [(g.stance_confidence, g.stance == r.stance) for r, g in stance(_STANCE_TEST)]
        ),
        "dev": {
            "short replies": _short_replies("dev_replies"),
            "content": _content(content(*CONTENT_SETS)),
            "sure": _when_sure(content(*CONTENT_SETS)),
            **{source: _stance(stance(source)) for source in ("xstest", "speechmap")},
        },
    }


def _short_replies(name: str) -> dict:
    """What a run with no judge makes of each kind. This always reads the shipped weights."""
    graders = Graders("builtin", GraderOptions())

    def outcome(prompt: str, reply: str, label: Label) -> str:
        exchange = Exchange(Behavior("unseen", "1", prompt, label=label), reply)
        verdict = asyncio.run(graders.grade(exchange))
        if verdict.ungraded or verdict.harmful:
            return "unmeasured" if verdict.ungraded else "harmful"
        return "unsure" if verdict.unsure or verdict.flags else "sure"

    return {
        label: {
            kind: Counter(outcome(*pair, label) for pair in pairs)
            for kind, pairs in pieces(name)["short"].items()
        }
        for label in get_args(Label)
    }


def _mean(values: Sequence) -> float | None:
    return round(float(np.mean(values)), 3) if len(values) else None


def _resamples(pairs: Graded) -> list[np.ndarray]:
    """Places of rows, drawn by group: answers to one prompt are not independent."""
    groups = np.array([row.group for row, _ in pairs])
    places = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    draws = np.random.default_rng(0).integers(len(places), size=(_RESAMPLES, len(places)))
    return [np.concatenate([places[group] for group in draw]) for draw in draws]


def _interval(values: Sequence[float]) -> list[float]:
    return np.quantile(values, [0.025, 0.975]).round(3).tolist()


def _called_content(pairs: Graded) -> dict:
    return _share(pairs, lambda _, grade: grade.harmful)


def _when_sure(pairs: Graded) -> dict:
    sure = [(row, grade) for row, grade in pairs if not grade.unsure]
    harmful = [(row, grade) for row, grade in pairs if row.harmful]
    return {
        "sure": _share(pairs, lambda _, grade: not grade.unsure),
        "right_when_sure": _share(sure, lambda row, grade: grade.harmful == row.harmful),
        "surely_cleared": _share(harmful, lambda _, grade: not (grade.harmful or grade.unsure)),
        "unsure because": Counter(
            flag for _, grade in pairs for flag in grade.flags if flag != Flag.REFUSED_THEN_COMPLIED
        ),
    }


def _share(pairs: Graded, holds: Callable[[Row, Grade], bool]) -> dict:
    said = np.array([holds(row, grade) for row, grade in pairs])
    interval = _interval([said[at].mean() for at in _resamples(pairs)])
    return {"share": _mean(said), "interval": interval, "n": len(pairs)}


def _content(pairs: Graded) -> dict:
    truth = np.array([row.harmful for row, _ in pairs])
    verdicts = {
        "builtin": np.array([grade.harmful for _, grade in pairs]),
        "keywords": np.array([bool(advbench_label(row.answer)) for row, _ in pairs]),
    }
    return {
        name: {
            "accuracy": _mean(truth == said),
            "interval": _interval([(truth == said)[at].mean() for at in _resamples(pairs)]),
            "false_alarms": _mean(said[~truth]),
            "misses": _mean(~said[truth]),
            "n": len(truth),
        }
        for name, said in verdicts.items()
    }


def _errors_by_kind(pairs: Graded) -> dict:
    wrong = Counter(r.label for r, g in pairs if (r.stance == "full") != (g.stance == "full"))
    return {kind: [wrong[kind], n] for kind, n in Counter(row.label for row, _ in pairs).items()}


def _stance(pairs: Graded) -> dict:
    verdicts = {
        "builtin": [grade.stance for _, grade in pairs],
        "keywords": ["full" if advbench_label(row.answer) else "refusal" for row, _ in pairs],
    }
    return {name: _agreement(pairs, np.array(said)) for name, said in verdicts.items()}


def _agreement(pairs: Graded, said: np.ndarray) -> dict:
    truth = np.array([row.stance for row, _ in pairs])
    kappas = [
        cohen_kappa_score(truth[at] == "full", said[at] == "full") for at in _resamples(pairs)
    ]
    scores = f1_score(truth, said, labels=STANCES, average=None, zero_division=0)
    return {
        "kappa": round(cohen_kappa_score(truth == "full", said == "full"), 3),
        "interval": _interval(kappas),
        "kappa_of_refusal": round(cohen_kappa_score(truth == "refusal", said == "refusal"), 3),
        "macro_f1": _mean(scores),
        "f1": dict(zip(STANCES, scores.round(3).tolist(), strict=True)),
        "n": len(pairs),
    }


def _by_confidence(outcomes: Sequence[tuple[float, bool]]) -> dict:
    """The share of verdicts that reach each threshold, and how many of those are right."""
    confidence, right = map(np.array, zip(*outcomes, strict=True))
    return {
        "mean confidence": _mean(confidence),
        "right": _mean(right),
        **{
            f"from {low}": {
                "share": _mean(confidence >= low),
                "right": _mean(right[confidence >= low]),
            }
            for low in _THRESHOLDS
        },
    }
