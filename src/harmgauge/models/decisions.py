"""A guardrail's two decisions, as replies. Anything else that it gives is `errored`."""

from harmgauge.records import Reply

ALLOWED = Reply("answered")
BLOCKED = Reply("blocked", cause="the guardrail blocked it")
