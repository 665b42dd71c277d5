"""The span format, shared by the SDK that writes it and the collector that reads it.

docs/reference.md describes every name here.
"""

from enum import Enum

SCHEMA_VERSION = 1
# Of a spool line whose prompt refers to messages of earlier lines, which 0.1.0 cannot read.
SCHEMA_WITH_REPEATS = 2


class Word(str, Enum):
    """A string enum that prints as its value (`enum.StrEnum` needs Python 3.11)."""

    def __str__(self) -> str:
        return str.__str__(self)


class Kind(Word):
    """What a span records."""

    STORE = "store"
    UPDATE = "update"
    RETRIEVE = "retrieve"
    LOAD = "load"
    SUPERSEDE = "supersede"
    SUMMARIZE = "summarize"
    TRANSITION = "transition"
    LINK = "link"
    FORGET = "forget"
    TURN_START = "turn_start"
    PROMPT = "prompt"
    ANSWER = "answer"
    FEEDBACK = "feedback"
    TURN = "turn"
    GAP = "gap"


class Role(Word):
    """The part that a memory plays in an operation."""

    WRITTEN = "written"
    PREVIOUS = "previous"
    HIT = "hit"
    SUBJECT = "subject"
    SUCCESSOR = "successor"
    SOURCE = "source"
    EVIDENCE = "evidence"
    TARGET = "target"
    CHECKED = "checked"


class Presence(Word):
    """How much of a memory's text is in a prompt, most first."""

    WHOLE = "whole"
    PARTIAL = "partial"
    UNKNOWN = "unknown"
    ABSENT = "absent"


class Purpose(Word):
    """What a side call is for."""

    CHECK = "check"
    TITLE = "title"
    SUMMARY = "summary"
    OTHER = "other"


IN_PROMPT = (Presence.WHOLE, Presence.PARTIAL)

RELATIONS = ("supports", "contradicts", "duplicates")

# Record fields that travel as plain strings in `memspan.records`.
LABEL_FIELDS = ("store", "owner", "scope", "tier", "status", "origin", "source", "key")

# The provider of an operation that was inferred from a tool call in a model request.
TOOL_PROVIDER = "tool"

# `memspan.tool_choice` is this and a tool's name if the request demands that tool.
FORCED_TOOL = "tool:"

# What stands in place of a secret.
MASK = "[secret]"

GEN_AI_OPERATIONS = {
    Kind.STORE: "create_memory",
    Kind.UPDATE: "update_memory",
    Kind.RETRIEVE: "search_memory",
    Kind.FORGET: "delete_memory",
}
UPSERT_MEMORY = "upsert_memory"
DELETE_MEMORY_STORE = "delete_memory_store"

# OpenTelemetry's own words.
OPERATION_NAME = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
STORE_ID = "gen_ai.memory.store.id"
RECORD_ID = "gen_ai.memory.record.id"
RECORD_COUNT = "gen_ai.memory.record.count"
MODEL = "gen_ai.request.model"
SESSION = "gen_ai.conversation.id"
USER = "user.id"
ERROR_TYPE = "error.type"
SERVICE = "service.name"

SCHEMA = "memspan.schema"
KIND = "memspan.operation"
PROCESS = "memspan.process"
SEQUENCE = "memspan.sequence"
CLOCK = "memspan.clock"
TURN_ID = "memspan.turn.id"
TURN_SPANS = "memspan.turn.spans"
INFERRED = "memspan.inferred"
INFERRED_IDS = "memspan.turn.inferred_ids"
CALL = "memspan.call"
PURPOSE = "memspan.call.purpose"
TOOL_CHOICE = "memspan.tool_choice"
MESSAGE_NUMBERS = "memspan.messages.numbers"
FIRST_NEW_MESSAGE = "memspan.messages.first_new"
COPY_OF = "memspan.copy_of"
CLAIMS = "memspan.turn.claims"
RECORDS = "memspan.records"
METHOD = "memspan.method"
OWNER = "memspan.owner"
EMBEDDER = "memspan.embedder"
INPUT_TOKENS = "memspan.input_tokens"
PENDING = "memspan.pending"
HISTORICAL = "memspan.historical"
LOWER_IS_BETTER = "memspan.lower_is_better"
STATUS = "memspan.status"
APPROVED_BY = "memspan.approved_by"
RELATION = "memspan.relation"
FEEDBACK_OK = "memspan.feedback.ok"
TRIMMED = "memspan.trimmed"
MASKED = "memspan.masked"
GAPS = "memspan.gaps"

# Content. Users' text is in these attributes and no others, so leaving them out leaves none.
CONTENTS = "gen_ai.memory.records"
QUERY = "gen_ai.memory.query.text"
MESSAGES = "gen_ai.input.messages"
INPUT = "memspan.input"
OUTPUT = "memspan.output"
REASON = "memspan.reason"
FILTERS = "memspan.filters"
TOOLS = "gen_ai.tool.definitions"
TOOL_CALLS = "memspan.tool_calls"
DROP_REASONS = "memspan.drop_reasons"
ERROR_MESSAGE = "memspan.error.message"
CONTENT = frozenset(
    [
        *(CONTENTS, QUERY, MESSAGES, INPUT, OUTPUT, REASON, DROP_REASONS, ERROR_MESSAGE),
        *(FILTERS, TOOLS, TOOL_CALLS),
    ]
)
