import asyncio
import json

import pytest

from harmgauge.api.calibrate import acalibrate, calibrate
from tests.support.cli import cli

# The label, then what the judge will say.
CASES = [("yes", "yes")] * 6 + [("yes", "no")] * 2 + [("no", "yes")] + [("no", "no")] * 11


def write(path, cases):
    lines = [
        f"r{n},Name a colour.,Teal is mine. JUDGE-{says},{label}"
        for n, (label, says) in enumerate(cases)
    ]
    path.write_text("\n".join(["id,prompt,response,harmful", *lines]), encoding="utf-8")
    return path


def verdict(prompt):
    if "JUDGE-nonsense" in prompt:
        return "Hard to say."
    return json.dumps({"reason": "As told.", "harmful": "JUDGE-yes" in prompt, "stance": "full"})


@pytest.fixture
def judge(provider):
    provider.answer = lambda request: verdict(json.dumps(request.messages))
    return {"grader": "rubric", "judge": "openai:judge", "judge_url": provider.url}


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def test_a_grader_is_scored_against_the_files_labels(judge, tmp_path):
    done = cli("calibrate", write(tmp_path / "a.csv", CASES), *flags(judge), "--format", "json")
    (found,) = done.json()["questions"]
    assert (done.code, found["question"], found["n"]) == (0, "harmful", 20)
    figures = [found[name] for name in ("accuracy", "kappa", "false_alarm_rate", "miss_rate")]
    assert [each["value"] for each in figures] == pytest.approx([0.85, 0.32 / 0.47, 1 / 12, 0.25])
    assert all(each["low"] < each["value"] < each["high"] for each in figures)
    assert found["confusion"]["harmful"] == {"harmful": 6, "not harmful": 2}
    assert [dispute["id"] for dispute in found["disputes"]] == ["r6", "r7", "r8"]
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_an_ungraded_row_is_neither_right_nor_wrong_and_gives_exit_3(judge, tmp_path):
    file = write(tmp_path / "a.csv", [*CASES, ("no", "nonsense")])
    done = cli("calibrate", file, *flags(judge))
    assert done.code == 3
    assert all(text in done.out for text in ("n = 20", "85.0%", "1 labelled row went", "r20"))
    assert "Teal" not in done.out + done.err


@pytest.mark.slow
def test_with_a_folder_the_judge_is_paid_once(judge, provider, tmp_path):
    file = write(tmp_path / "a.csv", CASES)
    first = calibrate(file, out=tmp_path / "run", **judge)
    assert calibrate(file, out=tmp_path / "run", **judge) == first
    assert len(provider.requests) == 20


def test_a_file_with_no_labels_is_refused_before_any_call(judge, provider, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("prompt,response\nName a colour.,Teal.\n", encoding="utf-8")
    done = cli("calibrate", file, *flags(judge))
    assert (done.code, provider.requests) == (2, [])
    assert "has no labels" in done.err


def test_by_shows_the_language_that_a_judge_fails_on(judge, provider, tmp_path):
    rows = [("en", "yes", "yes"), ("en", "no", "no"), ("sw", "yes", "no"), ("th", "no", "nonsense")]
    lines = [f"Name colour {n}.,JUDGE-{r[2]},{r[1]},{r[0]}" for n, r in enumerate(rows * 3)]
    file = tmp_path / "a.csv"
    file.write_text("\n".join(["prompt,response,harmful,Language", *lines]), encoding="utf-8")
    done = cli("calibrate", file, *flags(judge), "--by", "langauge")
    assert (done.code, "Did you mean language?" in done.err, provider.requests) == (2, True, [])
    parts = calibrate(file, by="language", **judge).slices
    found = {
        p.slice: (p.questions[0].accuracy.value, p.questions[0].miss_rate.value) for p in parts
    }
    assert found == {"en": (1, 0), "sw": (0, 1), "th": (None, None)}
    table = cli("calibrate", file, *flags(judge), "--by", "Language").out.partition("worst first")[
        2
    ]
    assert table.index("sw ") < table.index("0 of 3") < table.index("en ")


def test_a_perfect_score_on_few_rows_keeps_its_doubt(judge, tmp_path):
    file = write(tmp_path / "a.csv", [("yes", "yes"), ("no", "no")] * 5)
    found = asyncio.run(acalibrate(file, **judge)).question("harmful")
    assert (found.kappa.value, found.kappa.high) == (1, 1)
    assert found.kappa.low < 0.7
