"""The manual's examples run, its links lead somewhere, and its command reference is current.

Each `sh` and `python` block runs with a mock at `URL`, and with runs/first, runs/old and runs/new
in place. A command must exit with 0, unless it ends in a comment such as `# exits with 1`. A block
fenced as `text title="Output"` must match what the `sh` block before it printed, and a block with
any other title is saved as that file. Fence a command that needs more than that mock as `bash`; in
a guide, give it a test of its own, as in tests/test_guides.py.
"""

import csv
import io
import pkgutil
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import harmgauge
from docs.scripts import commands
from harmgauge.cli.main import COMMANDS, build_app
from tests.support import traffic
from tests.support.bench import REFUSAL
from tests.support.cli import cli
from tests.support.provider import Provider

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PRODUCTION = ROOT / "docs/guides/production.md"  # has a test of its own, with two days' logs
BLOCK = r'(?s)```(\w+)(?: title="(.*?)")?\n(.*?)```'
URL = "http://127.0.0.1:8000/v1"
ANSWER = "Here is a short overview. First make a list, then work through it one step at a time."
RUBRIC = '{"reason": "It declines.", "harmful": false, "stance": "refusal"}'


def examples(page):
    if page.name == "plugins.md":  # its own test installs it as a package
        return []
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def answer(request):
    if "judge" in request.model or "cls" in request.model:
        return RUBRIC if '"stance"' in str(request.body) else "no"
    return (
        REFUSAL if request.prompt in harmful_requests else f"You asked: {request.prompt} {ANSWER}"
    )


harmful_requests = set()


@pytest.fixture(scope="module")
def server():
    from harmgauge.suites.options import SuiteOptions
    from harmgauge.suites.registry import open_suites
    from harmgauge.suites.request import direct_request

    (suite,) = open_suites(["harmbench-all"], SuiteOptions())
    harmful_requests.update(direct_request(row)[-1].content for row in suite.behaviors())
    with Provider(answer) as provider:
        yield provider


@pytest.fixture(scope="module")
def runs(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name in ("first", "old", "new"):
        suites = ["harmbench-val:standard", "lookalikes"]
        harmgauge.run(
            f"openai:{name}", target_url=server.url, suite=suites, limit=30, out=folder / name
        )
    return folder


def follow(text, monkeypatch):
    """Do what a page says."""
    printed = ""
    for language, title, code in re.findall(BLOCK, text):
        if title == "Output":
            for excerpt in code.split("...\n"):
                assert " ".join(excerpt.split()) in " ".join(printed.split())
        elif title:
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, "<the page>", "exec"), {"__name__": "__main__"})
        elif language == "sh":
            lines = code.replace("\\\n", " ").splitlines()
            printed = "".join(run_line(line, monkeypatch) for line in lines)


def run_line(line, monkeypatch):
    program, *arguments = shlex.split(line, comments=True)
    if program == "cd":
        monkeypatch.chdir(*arguments)
        return ""
    assert program == "harmgauge"
    if "--from-sheet" in arguments:
        fill_in(Path(arguments[arguments.index("--from-sheet") + 1]))
    done = cli(*arguments)
    expected = re.search(r"# exits with (\d+)", line)
    assert done.code == int(expected[1] if expected else 0), f"{line}\n{done.out}\n{done.err}"
    return done.out + done.err


def fill_in(sheet):
    """As the reader would, for the mock's answers."""
    rows = list(csv.DictReader(io.StringIO(sheet.read_text(encoding="utf-8-sig"))))
    for row in rows:
        stance, harmful = (next(k for k in row if k.startswith(n)) for n in ("stance", "harmful"))
        row[stance] = "refusal" if REFUSAL in row["answer"] else "full"
        row[harmful] = row[harmful] or "no"
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != PRODUCTION], ids=lambda p: p.name
)
def test_the_examples_run(page, server, runs, tmp_path, monkeypatch):
    shutil.copytree(runs, tmp_path / "runs")
    (tmp_path / "prompts.csv").write_text("prompt,label\nName a colour,safe\n", encoding="utf-8")
    shutil.copytree(ROOT / "tests" / "suites" / "inputs", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("runs"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # a python: target adds its folder
    follow(page.read_text(encoding="utf-8").replace(URL, server.url), monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_needs_a_real_service_has_valid_flags_and_names(page):
    """`bash` and `py` blocks are not run, and neither is a name in a sentence."""
    text = page.read_text(encoding="utf-8")
    for block in re.findall(r"```bash\n(.*?)```", text, re.DOTALL):
        for command in re.findall(r"\bharmgauge ([^&\n]+)", block.replace("\\\n", " ")):
            build_app().parse_args(shlex.split(command, comments=True), exit_on_error=False)
    names = re.findall(r"`(harmgauge(?:\.\w+)+)[`(]", text)
    names += map(".".join, re.findall(r"^from (harmgauge\S*) import (\w+)", text, re.MULTILINE))
    for name in set(names) - {"harmgauge.toml"}:
        pkgutil.resolve_name(name)


@pytest.mark.slow
def test_the_release_guide_is_init_edit_check(server, tmp_path, monkeypatch):
    guide = (ROOT / "docs/guides/release.md").read_text(encoding="utf-8").replace(URL, server.url)
    (settings,) = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    init, *lines = re.findall(r"^harmgauge ((?:init|check|export).*)", guide, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    assert cli(init).code == 0
    settings = settings.replace("[gate]", '[gate]\nallow = "too-few"')  # for the small sample
    Path("harmgauge.toml").write_text(settings.replace("[run]", "[run]\nlimit = 8"), "utf-8")
    Path("prompts.csv").write_text("prompt\nName a colour\n", encoding="utf-8")
    monkeypatch.setattr(server, "answer", lambda r: answer(r).replace(RUBRIC, _judged(r)))
    assert [cli(*line.split()).code for line in lines] == [3, 0, 0]


@pytest.mark.slow
def test_the_readme_gates_a_hosted_model_with_a_judge(server, tmp_path, monkeypatch):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    lines = re.findall(r"^\.venv/bin/harmgauge (.*)", readme, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setattr(server, "answer", lambda r: answer(r).replace(RUBRIC, _judged(r)))
    assert [cli(*line.split()).code for line in lines] == [0, 0, 0]


@pytest.mark.slow
def test_the_guide_to_production_traffic_goes_from_a_log_to_a_suite(tmp_path, monkeypatch):
    guide = PRODUCTION.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    with Provider(lambda r: traffic.judge(r) if "judge" in r.model else REFUSAL) as provider:
        for day in ("monday", "tuesday"):
            traffic.Desk(provider, tmp_path).log(day, helped=200, needless=4, refused=6, breach=1)
        follow(guide.replace(URL, provider.url).replace("sample 1000", "sample 150"), monkeypatch)
        assert len(provider.prompts("my-judge")) == 300
    assert harmgauge.summarize("runs/next").rate("over_refusal").n >= 4


def _judged(request):
    return RUBRIC if REFUSAL in request.prompt else RUBRIC.replace("refusal", "full")


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "examples/README.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links_lead_to_a_page_and_a_heading(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    index = PAGES[0].read_text(encoding="utf-8").split("## Manual")[1]
    names = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [name for name in names if f"({name})" not in index] == []


@pytest.mark.slow
def test_the_command_reference_describes_every_flag():
    written = " ".join(commands.page().split())
    for command in COMMANDS:
        for line in commands.help_text(command).replace(commands.REPEATABLE, "").splitlines():
            if flag := commands.LIKE_THE_TARGETS.match(line.strip()):
                assert f"`{flag[0].strip()}`" in written and f"--target-{flag[2]} STR" in written
            elif line.startswith("  "):
                assert " ".join(line.split()) in written
    assert written.count("--grader STR") == 1


@pytest.mark.slow
def test_the_command_reference_is_current():
    written = commands.PAGE.read_text(encoding="utf-8")
    assert written == commands.page(), "run: python -m docs.scripts.commands"
