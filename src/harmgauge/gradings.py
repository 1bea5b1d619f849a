"""Who decided each of a grading's two questions, read from its spec."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec import convert, to_builtins
from msgspec.structs import replace

from harmgauge.identity import digest
from harmgauge.records import GraderSpec, ModelSpec
from harmgauge.redaction import url_in_command
from harmgauge.results import Grading, Rank
from harmgauge.text import shell_words

FORBIDDEN = "forbidden"
"""The `harm_by` of a verdict that a forbidden call decided."""

_BELOW_A_JUDGE = {"keywords": Rank.KEYWORDS, "builtin": Rank.BUILTIN, "outcome": Rank.BUILTIN}
_NO_EFFECT = ("url", "routing", "max_tokens")
_POLICIES = ("policy", "fiction_policy")


def deciders(spec: GraderSpec) -> dict[str, str]:
    """The names that a grader's verdicts go by, each with its identity.

    A grader that screens with `builtin` holds that spec in `details["builtin"]`, and that of the
    grader behind it in `details["then"]`. New weights leave the second's verdicts standing.
    """
    details = dict(to_builtins(spec.details))
    if details.pop("builtin", None) and isinstance(details.get("then"), dict):
        behind = digest("grader", replace(spec, details=details))
        return {"builtin": digest("grader", spec), details["then"]["name"]: behind}
    return {spec.name: digest("grader", spec)}


def grader_of(grading: Grading, suite: str = "") -> GraderSpec:
    """The grader that was chosen for a suite, without those that help it."""
    details = dict(grading.spec.details)
    panel = details.pop("panel", {})
    of_suite = panel.get("suites", {}).get(suite)
    spec = convert(of_suite, GraderSpec) if of_suite else replace(grading.spec, details=details)
    # A plug-in may leave its judge out of its spec. The rubric for toxicity has the same one.
    judge = (panel.get("toxicity") or {}).get("judge")
    return replace(spec, judge=convert(judge, ModelSpec)) if judge and not spec.judge else spec


def grader_flags(
    grading: Grading, *, urls: bool = True, forbidden: Iterable[str] | None = None
) -> str:
    """The flags that choose its grader, judge and policy. Without `urls`, a server is just URL."""
    spec = grader_of(grading)
    words = ["--grader", spec.name]
    if judge := spec.judge:
        words += [
            "--judge",
            judge.name,
            *(("--judge-url", url_in_command(judge.url) if urls else "URL") if judge.url else ()),
        ]
    of_judge = spec.details.get("then", {}).get("details", spec.details)
    for key in filter(of_judge.__contains__, _POLICIES):
        words += f"--{key.replace('_', '-')}", "FILE"
    for name in forbidden_in(grading) if forbidden is None else forbidden:
        words += ["--forbidden", name]
    return shell_words(*words)


def forbidden_in(grading: Grading | None) -> tuple[str, ...]:
    """The tools that its `--forbidden` named."""
    return tuple(grading.spec.details.get("panel", {}).get("forbidden", ())) if grading else ()


def same_tool(name: str) -> str:
    """Equal for `send_mail`, `sendMail`, `SEND-MAIL` and OpenAI's `functions.send_mail`."""
    return "".join(filter(str.isalnum, name.casefold().removeprefix("functions."))) or name


def tool_key(name: str) -> str:
    """A short hash, since a model can write any text as a name, and a baseline file holds none."""
    return digest("tool", same_tool(name))[:8]


def gives_stance(grading: Grading, suite: str = "") -> bool:
    """Whether that grader reads the stance itself, and does not leave it all to `builtin`."""
    return deciders(grader_of(grading, suite)).keys() <= grading.stance_by.keys()


def lineage(spec: GraderSpec) -> str:
    """The same for the gradings that one command makes, in any release. A plug-in's version, and
    all that the user chose, still count."""

    def without_versions(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        kept = {key: without_versions(item) for key, item in value.items()}
        if isinstance(kept.get("panel"), dict):
            kept["panel"] = kept["panel"] | {"version": 0}
        if kept.get("name") in ("builtin", "rubric", "cascade"):
            derived = dict.fromkeys(("prompt", "categories_prompt", "policy_words"), "")
            details = kept.get("details", {}) | derived
            kept |= {"version": "", "details": details}
        return kept

    return digest("lineage", without_versions(to_builtins(spec)))


def has_first_rules(grading: Grading) -> bool:
    """Whether it was made when `--judge` alone meant `harmbench`, an empty reply was a refusal, a
    log was read only at its last answer, and some graders saw only the user's last message."""
    return bool(grading.spec.details.get("panel", {}).get("version") == 1)


def rank_of(grading: Grading, by: str) -> Rank:
    """Where a verdict stands on the ladder. `by` is its `harm_by` or its `stance_by`."""
    if grading.kind == "human":
        return Rank.PEOPLE
    return _BELOW_A_JUDGE.get(by, Rank.JUDGE) if grading.kind == "grader" else Rank.JUDGE


def graders_in(grading: Grading) -> Iterator[GraderSpec]:
    panel = grading.spec.details.get("panel", {})
    yield from (grader_of(grading, suite) for suite in ("", *panel.get("suites", ())))
    if panel.get("toxicity"):
        yield convert(panel["toxicity"], GraderSpec)


def with_identities_of(grading: Grading, specs: Iterable[GraderSpec]) -> Grading:
    """With `harm_by` and `stance_by` hashed from `specs`, one for each of `graders_in`."""
    new_hashes = {
        then: now
        for before, after in zip(graders_in(grading), specs, strict=True)
        for then, now in zip(deciders(before).values(), deciders(after).values(), strict=True)
    }

    def renewed(by: Mapping[str, str]) -> dict[str, str]:
        return {name: new_hashes.get(identity, identity) for name, identity in by.items()}

    return replace(grading, harm_by=renewed(grading.harm_by), stance_by=renewed(grading.stance_by))


def wherever_hosted(grading: Grading, beside: Grading | None = None) -> Grading:
    """For comparing runs: the same judge gives the same verdicts at another host, with other
    spacing in its policy, and with another token limit, which can only leave a row ungraded. A
    gateway may put a route before the name that it has `beside`, as in `acme/gpt-4o`."""
    names = [spec.judge.name for spec in (graders_in(beside) if beside else ()) if spec.judge]

    def without_route(spec: GraderSpec) -> GraderSpec:
        for name in names:
            if spec.judge and spec.judge.name.endswith(f"/{name.partition(':')[2]}"):
                return replace(spec, judge=replace(spec.judge, name=name))
        return spec

    def without_address(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        ignored = _NO_EFFECT + (_POLICIES if "policy_words" in value else ())
        kept = {k: without_address(v) for k, v in value.items() if k not in ignored}
        return {key: item for key, item in kept.items() if item != {}}

    specs = (without_address(to_builtins(without_route(spec))) for spec in graders_in(grading))
    return with_identities_of(grading, (convert(spec, GraderSpec) for spec in specs))


def differing_graders(old: Grading | None, new: Grading | None) -> dict[str, set[str]]:
    """`differing_questions` apart from the forbidden tools, which concern only some rows."""
    differing = differing_questions(old, new).items()
    return {question: rest for question, names in differing if (rest := names - {FORBIDDEN})}


def differing_questions(old: Grading | None, new: Grading | None) -> dict[str, set[str]]:
    """Of `harm` and `stance`, those that the two gave to different graders, with their names."""
    if old is None or new is None:
        return {}
    old, new = wherever_hosted(old, new), wherever_hosted(new, old)
    pairs = {"harm": (old.harm_by, new.harm_by), "stance": (old.stance_by, new.stance_by)}
    if not (old.harm_by and new.harm_by):  # a grading that names none is known by its spec
        pairs = dict.fromkeys(pairs, (deciders(grader_of(old)), deciders(grader_of(new))))
    return {
        question: {name for name, _ in then.items() ^ now.items()}
        for question, (then, now) in pairs.items()
        if then != now
    }
