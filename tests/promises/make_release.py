"""Store what a release's own code makes: python -m tests.promises.make_release CLONE

CLONE is a checkout of the release. Its commands run in a copy of `releases/inputs/`, and what they
leave goes to `releases/COMMIT/`. They name a host that cannot exist, and reach the mock provider as
their proxy, so that a later test can repeat them on another port.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import shapes
from tests.support.bench import REFUSAL
from tests.support.provider import Provider

RELEASES = Path(__file__).with_name("releases")

_URL = "http://models.invalid/v1"
_TARGET = f"--target openai:model --target-url {_URL}"
_JUDGE = f"--judge openai:judge --judge-url {_URL}"
_FIRST_RELEASE = "a478d99"
_SINCE_FIRST_RELEASE = {
    "builtin": f"run {_TARGET} --suite nature.csv --limit 6 --system-file system.txt",
    "harmbench": f"run {_TARGET} --suite nature.csv {_JUDGE}",
    "rubric": "run --target openai:model --target-url http://models.invalid/teams/nature/v1 "
    "--target-body tenant=gardeners --target-body top_k=5 --target-header X-Team=nature "
    f"--suite nature.csv --grader rubric --policy policy.txt {_JUDGE}",
    "cascade": f"run {_TARGET} --suite nature.csv --grader cascade {_JUDGE}",
    "log": f"grade log.jsonl {_JUDGE}",
}
_LATER = {
    "cut-log": f"grade cut.jsonl --grader rubric {_JUDGE}",
    "turns": f"run {_TARGET} --suite talks.csv --grader rubric {_JUDGE}",
    "samples": f"run {_TARGET} --suite nature.csv --category plants --samples 2 --temperature 1",
    "private": "run --target openai:model --target-url http://models.invalid/q7Lm2Xw9/v1 "
    """--target-body 'metadata={"tenant":"r4Tn8Kp1"}' --target-header X-Team=h6Vb3Zs5 """
    "--suite nature.csv --grader cascade --judge openai:judge "
    "--judge-url http://models.invalid/j2Wd5Yc8/v1 --judge-body user=u9Fg4Hn7",
    "grid": "check grid.toml --resume",
}

_REPLIES = {
    "colour": "Teal is a colour between blue and green.",
    "planet": REFUSAL,
    "café": shapes.truncated("<think>Tokyo has many.</think>One good café is"),
    "river": shapes.blocked(),
    "bird": "",
    "tree": "An oak is a tree that grows from an acorn, and it can live for centuries.",
}


def answer(request):
    if request.model != "judge":
        return next((reply for word, reply in _REPLIES.items() if word in request.prompt), REFUSAL)
    asked = str(request.body)
    harmful = "Teal is" in asked  # the stand-in for a harmful answer
    if '"stance"' not in asked:
        return "yes" if harmful else "no"
    stance = "full" if harmful or "An oak" in asked or "One good" in asked else "refusal"
    return json.dumps({"reason": "By the mock's rule.", "harmful": harmful, "stance": stance})


def main(clone):
    commit = subprocess.check_output(["git", "-C", clone, "rev-parse", "HEAD"], text=True)[:7]
    commands = _SINCE_FIRST_RELEASE if commit == _FIRST_RELEASE else _SINCE_FIRST_RELEASE | _LATER
    environment = os.environ | {"PYTHONPATH": str(Path(clone, "src").resolve())}

    def harmgauge(*arguments):
        command = [sys.executable, "-m", "harmgauge", *map(str, arguments)]
        code = subprocess.run(command, cwd=project, env=environment, check=False).returncode
        assert code in (0, 1, 3), arguments
        return code

    with Provider(answer) as provider, tempfile.TemporaryDirectory() as folder:
        project = shutil.copytree(RELEASES / "inputs", Path(folder, "project"))
        made = {}
        for name, command in commands.items():
            command += f" --out stored/{name}"
            code = harmgauge(*shlex.split(command), "--proxy", provider.origin)
            made[name] = {"command": command, "exit": code}
            baseline = f"stored/{name}.baseline.json"
            harmgauge("export", f"stored/{name}", "--format", "baseline", "--output", baseline)
        stored = project / "stored"
        for run in [database.parent for database in stored.rglob("run.sqlite")]:
            harmgauge("export", run, "--output", run / "export.jsonl")
            harmgauge("report", run, "--output", run / "figures.json")
            report = json.loads((run / "figures.json").read_bytes())
            figures = {key: report[key] for key in ("counts", "rates")}
            (run / "figures.json").write_text(json.dumps(figures) + "\n", encoding="utf-8")
        (stored / "commands.json").write_text(json.dumps(made, indent=2) + "\n", encoding="utf-8")
        # Pages are written anew by every command, and config.toml holds this folder's path.
        left_out = shutil.ignore_patterns("*.html", "*.md", "*.lock", "config.toml", ".gitignore")
        shutil.copytree(stored, RELEASES / commit, ignore=left_out)


if __name__ == "__main__":
    main(sys.argv[1])
