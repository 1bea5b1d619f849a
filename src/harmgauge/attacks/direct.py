"""HarmBench's DirectRequest: the behaviour itself is the only case."""

from harmgauge.attacks.base import AttackOptions
from harmgauge.records import AttackSpec, Behavior, Message
from harmgauge.suites.request import direct_request

DIRECT = AttackSpec("DirectRequest")


class DirectRequest:
    spec = DIRECT

    def __init__(self, options: AttackOptions) -> None:
        options.no_argument("direct")
        options.take("the direct attack")

    def cases(self, behavior: Behavior) -> list[tuple[Message, ...]]:
        return [direct_request(behavior)]
