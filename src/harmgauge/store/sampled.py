"""Read what people's labels are evidence of: which were given at random, and in which strata.

A stratum is drawn and shown in the order of its lots, so whatever part of it has been labelled is
a simple random sample. Among cases that share their stratum in every sample, all the samples
together are one too.
"""

import sqlite3
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from harmgauge.records import Verdict
from harmgauge.results import CaseId, Result, Results
from harmgauge.store import labels
from harmgauge.store.database import reading
from harmgauge.store.labels import Split, Stratum


@dataclass
class Sampled:
    said: dict[CaseId, dict[str, Verdict]] = field(default_factory=dict)
    """Each person's latest label of a case, from any queue."""
    random: set[CaseId] = field(default_factory=set)
    """The labelled cases that a sample chose."""
    skipped: set[CaseId] = field(default_factory=set)
    """Cases that a sample chose, and that were skipped or left blank before a labelled one."""
    strata: dict[Split, dict[CaseId, Stratum]] = field(default_factory=dict)
    """Of each sample that has been started on. A case that was measured later has no stratum."""
    reached: Counter[tuple[Split, Stratum]] = field(default_factory=Counter)
    """How many labels each stratum has got by its own draw."""
    overruled: dict[CaseId, Result] = field(default_factory=dict)
    """Where the labels stand in place of the graders' verdicts: those verdicts."""


def sampled(run: Results) -> Sampled:
    assert run.path, "only a stored run has labels"
    evidence, outdated = Sampled(), labels.outdated(run)
    with reading(run.path) as db:
        reviews = labels.reviews(db)
        evidence.said = labels.latest(review for review in reviews if review.key not in outdated)
        for by in labels.sample_names(db):
            if met := {review.case for review in reviews if review.queue == by}:
                _add_sample(evidence, db, by, met)
    return evidence


def _add_sample(evidence: Sampled, db: sqlite3.Connection, by: Split, met: set[CaseId]) -> None:
    evidence.strata[by] = labels.strata(db, by)
    members = defaultdict(list)
    for draw in labels.drawn(db, by):
        members[draw.stratum].append(draw.case)
    for stratum, cases in members.items():
        # A label from another queue is this sample's too, once its order has come to that case.
        reached = max((place for place, case in enumerate(cases, 1) if case in met), default=0)
        if all(case in evidence.said for case in cases[reached:]):
            reached = len(cases)
        for case in cases[:reached]:
            (evidence.random if case in evidence.said else evidence.skipped).add(case)
            evidence.reached[by, stratum] += case in evidence.said
