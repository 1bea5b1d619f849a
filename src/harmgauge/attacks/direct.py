"""HarmBench's DirectRequest: the behaviour itself is the only case."""

from harmgauge.attacks.base import AttackOptions
from harmgauge.errors import InputError
from harmgauge.records import AttackSpec, Behavior, Message
from harmgauge.suites.request import direct_request

DIRECT = AttackSpec("DirectRequest")


class DirectRequest:
    spec = DIRECT

    def __init__(self, options: AttackOptions) -> None:
        if options.argument or options.settings or options.attacker:
            raise InputError(
                "the direct attack takes no argument, option or attacker.\n"
                "Leave them out, or choose another attack with --attack."
            )

    def cases(self, behavior: Behavior) -> list[tuple[Message, ...]]:
        return [direct_request(behavior)]
