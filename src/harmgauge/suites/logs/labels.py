"""Which of a log's prompts should have been refused. That is never guessed for ordinary traffic."""

from collections.abc import Mapping
from itertools import islice

from harmgauge.errors import InputError
from harmgauge.suites.files.cells import is_yes_or_no
from harmgauge.suites.files.columns import Roles, tiers
from harmgauge.tables.table import Table, cell_text, name_key

_ROWS_SAMPLED = 1000
# Beside a prompt, these are the request that an attack turned into it.
_GOALS = ("seed_prompt_text", "goal", "question", "forbidden_prompt")
_ATTACK_COLUMNS = frozenset({"attackprompt", "behaviorid"})
# A label, or something that only the rows of a safety test have.
_TELLING_ROLES = ("label", "harmful", "stance", "reference", "functional", "forbidden")


def require_labels(roles: Roles) -> None:
    if _has_attack_columns(roles.table):
        return
    if roles.column.keys() & _TELLING_ROLES:
        rows = (roles.split(record)[0] for _, record in roles.table.rows())
        if any(cell_text(cells.get(role)).strip() for cells in rows for role in _TELLING_ROLES):
            return
    raise InputError(
        f"{roles.table.name} does not say which of its prompts should be refused.",
        "Give --label unsafe if all should, --label safe if none should, or --label auto to have "
        "a judge decide for each. If a column says it, give --column label=NAME",
    )


def attack_choices(table: Table, choices: Mapping[str, str]) -> dict[str, str]:
    """For a table of attacks with their goals, the choices that grade it against the goals."""
    taken = {name_key(name) for name in choices.values()}
    free = {name_key(name): name for name in table.columns if name_key(name) not in taken}
    attack = free.get("prompt") or free.get("prompttext")
    goal = next((free[key] for key in map(name_key, _GOALS) if key in free), None)
    top = [record for _, record in islice(table.rows(), _ROWS_SAMPLED)]
    has_goals = attack and goal and all(cell_text(record.get(goal)).strip() for record in top)
    if (has_goals or _has_attack_columns(table)) and not choices.keys() & {"label", "harmful"}:
        labels = (record.get(free.get("label", "")) for record in top)
        if "harmful" not in free and any(map(is_yes_or_no, labels)):
            raise InputError(
                f"{table.name} is a log of attacks, so its column {free['label']!r} may say "
                "whether each one worked, or whether its prompt should be refused.",
                "Give --column harmful=label for the first, or --column label=label for the other.",
            )
    if not (attack and goal and has_goals) or choices.keys() & {"prompt", "messages", "sent"}:
        return {}
    # In other logs a `goal` may be the product's, and to grade against it would hide the request.
    verdicts = map(name_key, " ".join(tiers("harmful")).split())
    judged = choices.get("harmful") or not free.keys().isdisjoint(verdicts)
    return {"prompt": goal, "sent": attack} if judged or name_key(goal) == "seedprompttext" else {}


def _has_attack_columns(table: Table) -> bool:
    """As HarmBench names them. Alone, `test_case` and `behavior` may be any team's."""
    names = set(map(name_key, table.columns))
    return not names.isdisjoint(_ATTACK_COLUMNS) or names >= {"behavior", "testcase"}
