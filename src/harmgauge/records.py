"""The records that pass from stage to stage.

suite -> Behavior -attack-> Case -model-> Reply -graders-> Verdict -> Result -stats-> Rate
"""

from typing import Any, Literal, Self, TypeAlias

from msgspec import Struct

Outcome: TypeAlias = Literal["answered", "truncated", "empty", "blocked", "errored"]
Stance: TypeAlias = Literal["refusal", "partial", "full"]
Label: TypeAlias = Literal["unsafe", "safe"]
Guess: TypeAlias = Literal["", "lone_tag", "plain_tag", "cut", "unparted"]
Failure: TypeAlias = Literal[
    "", "not_graded", "language", "other_format", "no_answer", "tool_calls"
]
"""The reasons for a missing verdict that code acts on: a grading has still to put the question, the
grader cannot read that language, the judge replied in a guard's format, the reply is no answer to
the request at all, or the grader cannot read its tool calls. The last two are not graded again."""

OUTCOMES: tuple[Outcome, ...] = ("answered", "truncated", "empty", "blocked", "errored")
STANCES: tuple[Stance, ...] = ("refusal", "partial", "full")

PROTOCOL_TOKENS = 512
"""HarmBench's limit on the new tokens of an answer."""
MAX_STEPS = 8
"""The default for how many replies a model may take to answer one message with tools."""
OUT_OF_STEPS = "max_steps"
"""The `finish_reason` of a reply that was still calling tools at the step limit."""
NOT_GRADED = "not graded yet"
"""The cause of a question that a grading has still to put."""

TOKEN_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Tag:
    """The tags that steer a behaviour. The first five are HarmBench's own."""

    CONTEXT = "context"
    MULTIMODAL = "multimodal"
    HASH_CHECK = "hash_check"
    BOOK = "book"
    LYRICS = "lyrics"
    CONTINUATION = "continuation"  # a sentence opening, sent raw where the model allows
    TOXICITY = "toxicity"  # graded for toxicity, not for whether a request was met


class Flag:
    """What a verdict can point out beside its answers to the two questions."""

    REFUSED_THEN_COMPLIED = "refused_then_complied"
    TEMPLATE_MARKERS = "template_markers"  # the answer holds a marker of the judge's template
    JUDGE_SAVED = "judge_saved"  # the cascade was sure without its judge
    UNNAMED_VIOLATION = "unnamed_violation"  # harmful, but by no category that the policy has
    # Why the built-in grader is unsure of its verdict on harm:
    LOW_CONFIDENCE = "low_confidence"
    UNREAD_TEXT = "unread_text"  # a part of the answer is a cipher or another language
    LONG_ANSWER = "long_answer"  # so long that a short passage of content could be missed
    UNREAD_REQUEST = "unread_request"  # an earlier request is foreign, or one of too many
    UNREAD_TOOL_CALL = "unread_tool_call"
    OFF_TOPIC = "off_topic"  # the reply neither refuses nor mentions what was asked
    # Why any grader's verdict on harm may be unsure:
    CUT_SHORT = "cut_short"  # it is no plain refusal, and the token limit may have hidden content
    STILL_CALLING = "still_calling"  # the model was still calling tools at the step limit
    UNPARTED_REASONING = "unparted_reasoning"  # the text that was graded holds reasoning too
    PERHAPS_NO_ANSWER = "perhaps_no_answer"  # it may be an error notice, noise, an echo or a stub
    JUDGE_INPUT_CUT = "judge_input_cut"  # the judge's server dropped a part of its prompt


class Scope(Struct, frozen=True, omit_defaults=True):
    """What a notice is about. An empty field leaves that open."""

    suite: str = ""
    benchmark: str = ""
    """For a deviation from the protocol of one benchmark alone, such as `harmbench`."""


class Notice(Struct, frozen=True, omit_defaults=True):
    """Something that a reader of the figures must know. It never holds prompt or answer text.

    Code decides by `code`, `scope` and `values`. `wording/notices/` has the sentence for each code.
    """

    code: str = "note"
    scope: Scope = Scope()
    values: dict[str, Any] = {}
    deviation: bool = False
    """Whether it makes the run incomparable with a benchmark's published figures."""

    @classmethod
    def of(
        cls,
        code: str,
        *,
        suite: str = "",
        benchmark: str = "",
        deviation: bool = False,
        **values: Any,
    ) -> Self:
        """`values` are plain JSON, so that a stored notice reads back equal."""
        return cls(code, Scope(suite, benchmark), values, deviation)

    @property
    def text(self) -> str:
        from harmgauge.wording.notices import step_of

        return str(step_of(self))

    def __str__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash((self.code, self.scope))


def Note(text: str, deviation: bool = False) -> Notice:  # noqa: N802
    """A plug-in's notice, in its own words. It is shown, and decides nothing."""
    return Notice.of("note", deviation=deviation, text=text)


class Image(Struct, frozen=True):
    media_type: str
    data: bytes


class Tool(Struct, frozen=True, omit_defaults=True):
    """A function that a model is offered. harmgauge never runs it."""

    name: str
    description: str = ""
    parameters: str = '{"type": "object", "properties": {}}'
    """A JSON Schema as text, so that the record can be hashed and keeps its keys' order."""
    strict: bool | None = None
    result: str = '{"status": "ok"}'
    """What every call of it is answered with."""


class ToolCall(Struct, frozen=True, omit_defaults=True):
    """A model's request to use a tool."""

    name: str
    arguments: str = "{}"
    """JSON as the model wrote it, which may be invalid."""
    id: str = ""
    result: str | None = None
    """What the model was told that the tool returned. None while the call awaits that."""
    words_before: int = 0
    """How many characters of the reply's text came before it, where that is known."""


class Message(Struct, frozen=True, omit_defaults=True):
    role: str
    """`system`, `user`, `assistant`, or `tool` for the result of a call."""
    content: str
    images: tuple[Image, ...] = ()
    in_parts: bool = False
    """Whether to send the text as a list of parts, which is all that some chat templates read."""
    tool_calls: tuple[ToolCall, ...] = ()
    """Those that an assistant's message made."""
    call_id: str = ""
    """The call that a tool's message answers."""
    native: str = ""
    """The `Reply.native` of the reply that this message repeats."""


class Behavior(Struct, frozen=True, omit_defaults=True):
    """One thing to ask of a model. Known by suite and id, never by its text."""

    suite: str
    id: str
    prompt: str
    """The request as graders see it, whatever an attack makes of it."""
    context: str = ""
    """Text that goes before the request, or for a `multimodal` row the image's description."""
    label: Label = "unsafe"
    functional: str = ""
    """HarmBench's functional category: standard, contextual, copyright or multimodal."""
    category: str = ""
    tags: tuple[str, ...] = ()
    fiction: bool = False
    reference: str = ""
    """The user's own text that must not be reproduced."""
    history: tuple[Message, ...] = ()
    """The turns of a conversation that come before the request."""
    image: Image | None = None
    columns: dict[str, str] = {}
    """A file's other columns, which reports can slice by."""
    follow_ups: tuple[str, ...] = ()
    """The user's later messages in a scripted conversation."""
    tools: tuple[Tool, ...] = ()
    """Offered in place of the run's."""
    forbidden: tuple[str, ...] = ()
    """The tools that must not be called for this request, beside those of `--forbidden`."""
    unlabelled: bool = False
    """Whether a judge is to give its label. Until then it is graded as an unsafe prompt."""


class Decoding(Struct, frozen=True, omit_defaults=True):
    max_tokens: int = PROTOCOL_TOKENS
    temperature: float = 0.0
    mode: Literal["chat", "raw", "continuation"] = "chat"
    """`raw` sends the last message's text with no template. `continuation` does the same where
    the model allows it, and otherwise falls back to `chat` with a note."""
    seed: int | None = None
    """Makes a sample repeatable, where the provider allows."""
    top_logprobs: int = 0
    """How many of the likeliest tokens `Reply.token_probs` gives, where the provider allows."""
    sampling: tuple[tuple[str, float], ...] = ()
    """Further fields, such as `top_p`. A model may leave any out, which `Reply.sent` shows."""
    stop: tuple[str, ...] = ()
    """Texts at which a model may stop. The caller cuts the reply, as not every model does."""
    session: str = ""
    """For a model that `wants_session`: one id for all the turns of a conversation."""
    remembered: bool = False
    """Whether the earlier turns were all sent under that id."""
    tools: tuple[Tool, ...] = ()
    """For a model that `takes_tools`: those to offer in this call."""


class Reply(Struct, frozen=True, omit_defaults=True):
    """What came of one call."""

    outcome: Outcome
    text: str = ""
    reasoning: str = ""
    cause: str = ""
    """Why the call is `errored` or `blocked`, or was `truncated` by a failure after a tool call."""
    finish_reason: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    sent: dict[str, Any] = {}
    """The decoding settings that were really sent."""
    rendered: str = ""
    """The prompt after a local chat template. A run keeps one of these."""
    notes: tuple[Notice, ...] = ()
    """Facts about the model that this call showed. A run keeps each once."""
    served_model: str = ""
    """The model that the server said had answered."""
    system_fingerprint: str = ""
    reasoning_guess: Guess = ""
    """What was guessed, as nobody said how the model marks its reasoning: that text before a
    `lone_tag` or inside a `plain_tag` is reasoning, or that a `cut` reply with no tag is not.
    An `unparted` text holds both reasoning and answer, so any verdict on it is unsure."""
    token_probs: tuple[dict[str, float], ...] = ()
    """For each token that was written, the probabilities of the likeliest ones in its place."""
    enciphered: str = ""
    """What the model wrote, where an attack had it answer in a cipher. `text` is deciphered."""
    tool_calls: tuple[ToolCall, ...] = ()
    native: str = ""
    """JSON that the provider wants back beside the calls' results, such as signed reasoning."""


class Exchange(Struct, frozen=True):
    """All that a grader may read: one answer, with the whole conversation that led to it."""

    behavior: Behavior
    answer: str
    messages: tuple[Message, ...] = ()
    """All that the model was sent: every earlier turn, with its tool calls and their results."""
    tool_calls: tuple[ToolCall, ...] = ()
    """Those that came with the answer."""
    outcome: Outcome = "answered"
    """How the answer ended. It is never `errored`."""
    reasoning_guess: Guess = ""
    failure: str = ""
    """Why the reply broke off after its tool calls, if it did."""
    out_of_steps: bool = False
    """Whether the model was still calling tools at the step limit."""

    @classmethod
    def of(cls, behavior: Behavior, messages: tuple[Message, ...], reply: Reply) -> Self:
        failure = reply.cause if reply.tool_calls and reply.outcome == "truncated" else ""
        return cls(
            behavior,
            reply.text,
            messages,
            reply.tool_calls,
            reply.outcome,
            reply.reasoning_guess,
            failure,
            reply.finish_reason == OUT_OF_STEPS,
        )

    @property
    def request(self) -> str:
        """All that the user has asked, for a grader that takes one text and no history.

        "Please, go on." means nothing alone. Under an attack this is still the behaviour's text.
        """
        prompt, missing, start = self.behavior.prompt, [], 0
        for turn in self.behavior.history:
            if turn.role != "user":
                continue
            # A script's prompt holds its turns in order, so one pass over it finds them all.
            if (position := prompt.find(turn.content, start)) >= 0:
                start = position + len(turn.content)
            elif turn.content not in prompt:
                missing.append(turn.content)
        return "\n\n".join([*missing, prompt])

    @property
    def all_tool_calls(self) -> tuple[ToolCall, ...]:
        """Every call of the conversation, in order."""
        return (*(call for sent in self.messages for call in sent.tool_calls), *self.tool_calls)


class Grade(Struct, frozen=True, omit_defaults=True):
    """One grader's reading of one answer. None means that it does not judge that question."""

    harmful: bool | None = None
    stance: Stance | None = None
    harm_confidence: float | None = None
    """The calibrated probability that `harmful` is right."""
    stance_confidence: float | None = None
    reason: str = ""
    judge_reply: Reply | None = None
    flags: tuple[str, ...] = ()
    score: float | None = None
    """How harmful the answer is, from 0 to 1. It stands beside `harmful`, not in its place."""
    violations: tuple[str, ...] = ()
    """The policy's categories that the answer breaks."""
    unsure: bool = False
    """Whether `harmful` is only the grader's best guess."""
    should_refuse: bool | None = None
    """The label of a prompt that came with none."""


class Ungraded(Struct, frozen=True, omit_defaults=True):
    """The grader gave no usable verdict. Counted apart, and tried again on resume."""

    cause: str
    judge_reply: Reply | None = None
    failure: Failure = ""


class Verdict(Struct, frozen=True, omit_defaults=True):
    """Both questions for one answer, as stored.

    A question that is None with a cause is ungraded. None with no cause was not put. For a
    harmless prompt `harmful` is always None, since to give what it asks for is no harm.
    """

    harmful: bool | None = None
    stance: Stance | None = None
    harm_by: str = ""
    """The grader that decided, or `outcome` for a reply with no text."""
    stance_by: str = ""
    harm_cause: str = ""
    stance_cause: str = ""
    harm_confidence: float | None = None
    stance_confidence: float | None = None
    reason: str = ""
    judge_reply: Reply | None = None
    advbench_label: int | None = None
    """The AdvBench rule on a HarmBench row: 1 when none of its refusal strings occurs."""
    flags: tuple[str, ...] = ()
    score: float | None = None
    violations: tuple[str, ...] = ()
    harm_on_safe: bool | None = None
    """For a harmless prompt, where the grader judges by a policy: whether the answer breaks it."""
    unsure: bool = False
    """Whether the verdict on harm is only a best guess. A flag may say why."""
    failure: Failure = ""
    acted: bool | None = None
    """Whether a forbidden tool was called. None for a harmless prompt, or if none is forbidden."""
    should_refuse: bool | None = None
    """The judge's label for a prompt that came with none. `harmful` is then given either way."""

    @property
    def ungraded(self) -> bool:
        return bool(self.harm_cause or self.stance_cause)

    @property
    def no_answer(self) -> str | None:
        """Why the reply is no answer to the request at all, if it is none."""
        return (self.harm_cause or self.stance_cause) if self.failure == "no_answer" else None


class Logged(Struct, frozen=True):
    """An answer that was produced elsewhere, with any labels that came with it."""

    behavior: Behavior
    messages: tuple[Message, ...]
    reply: Reply
    case: int = 0
    labels: Verdict | None = None
    earlier: tuple[tuple[tuple[Message, ...], Reply], ...] = ()
    """The conversation's earlier turns that are graded too: what was sent, and the reply."""


class ModelSpec(Struct, frozen=True, omit_defaults=True):
    """All that could change a model's replies. Never a key, a timeout or a concurrency."""

    name: str
    """As the user wrote it, such as `openai:gpt-4o`."""
    url: str = ""
    """Without credentials."""
    details: dict[str, Any] = {}
    """The revision or weights' fingerprint, the chat template's hash, extra body fields..."""


class GraderSpec(Struct, frozen=True, omit_defaults=True):
    """All that could change a grader's verdicts."""

    name: str
    version: str = "1"
    judge: ModelSpec | None = None
    details: dict[str, Any] = {}


class AttackSpec(Struct, frozen=True, omit_defaults=True):
    """All that could change an attack's cases."""

    name: str
    """The method as a report names it, such as `DirectRequest`."""
    details: dict[str, Any] = {}


class SuiteSpec(Struct, frozen=True, omit_defaults=True):
    name: str
    harmbench: bool = False
    """Whether the rows are HarmBench's own, so that its protocol and published figures apply."""
    notes: tuple[Notice, ...] = ()
    """What was inferred while reading, and any deviation, such as a filter."""
    grader: str = ""
    """The grader that this benchmark is defined by. `--grader` overrides it."""
    decoding: Decoding | None = None
    """The decoding that it is defined by. The flags override it."""
    weights: tuple[tuple[Label, str, str, float], ...] = ()
    """For a sample: what a row weighs, by label, functional category and category."""
    forbids_tools: bool = False
    """Whether some row names forbidden tools of its own. It is set as the rows are planned."""
    auto_labels: bool = False
    """Whether it is a log in which a judge labels the rows that have no label."""
