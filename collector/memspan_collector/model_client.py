"""Calls an OpenAI-compatible chat endpoint that the user names."""

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from memspan.conventions import MASK
from memspan_collector import formatting
from memspan_collector.errors import MemspanError
from memspan_collector.model import Message, ToolCall

if TYPE_CHECKING:
    from memspan._http import HttpResponse

_MAX_WAIT = 30
_NOT_A_COMPLETION = "did not answer with a chat completion"


class NoAnswer(Exception):
    """A model call failed. The message, such as "answered HTTP 404", follows the model's name."""


class Reply(NamedTuple):
    text: str
    tool_calls: tuple[ToolCall, ...] = ()

    @classmethod
    def of(cls, message: Any) -> "Reply":
        """Read an assistant's message in the shape of OpenAI's chat API."""
        try:
            called = (call["function"] for call in message.get("tool_calls") or ())
            calls = tuple(ToolCall.of(str(f["name"]), f.get("arguments")) for f in called)
            text = message.get("content")
        except (LookupError, TypeError, AttributeError):
            raise NoAnswer(_NOT_A_COMPLETION) from None
        if not (isinstance(text, str) or calls):
            raise NoAnswer("answered with no text and no tool call")
        return cls(text if isinstance(text, str) else "", calls)

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.text, *map(str, self.tool_calls)]))


@dataclass(frozen=True)
class Endpoint:
    """A chat model. `url` is a base URL such as `http://127.0.0.1:11434/v1`."""

    url: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 60
    temperature: float | None = None
    retries: int = 0
    """How often to wait and ask again after HTTP 429."""
    cancel: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)
    """Once another thread sets this, a call raises `concurrent.futures.CancelledError`."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise MemspanError(
                "A model's URL must start with http:// or https://, as in "
                "http://127.0.0.1:11434/v1."
            )
        if "@" in parts.netloc or parts.query:
            raise MemspanError(
                "A model's URL takes no password or query. Keys come from the environment."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise MemspanError(
                "The API key holds a line break or another unusual character. Copy it again."
            )

    @property
    def takes_tools(self) -> bool:
        return True

    def __str__(self) -> str:
        return f"{self.model} at {self.url}"

    def answer(self, messages: Sequence[Message]) -> str:
        listed = [{"role": role, "content": text} for role, text in messages]
        return self.reply({"messages": listed}).text

    def reply(self, request: Mapping[str, Any]) -> Reply:
        """`request` has a chat completion's `messages`, and any `tools` and `tool_choice`."""
        response = self._post(request)
        for attempt in range(self.retries):
            wait = 2**attempt if response.retry_after is None else response.retry_after
            if response.status != HTTPStatus.TOO_MANY_REQUESTS or wait > _MAX_WAIT:
                break
            self.cancel.wait(wait)
            response = self._post(request)
        if not response.ok:
            raise NoAnswer(self._describe_error(response))
        try:
            message = json.loads(response.body)["choices"][0]["message"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise NoAnswer(_NOT_A_COMPLETION) from None
        return Reply.of(message)

    @property
    def _key(self) -> str:
        return (self.api_key or "").strip()

    def _post(self, request: Mapping[str, Any]) -> "HttpResponse":
        # These are slow to import, and most commands call no model.
        from memspan import _http
        from memspan_collector import model_http

        body = {"model": self.model, **request}
        if self.temperature is not None:
            body["temperature"] = self.temperature
        headers = {"Content-Type": "application/json"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        url = self.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        try:
            encoded = json.dumps(body).encode()
            return model_http.post(url, encoded, headers, self.timeout, self.cancel)
        except TimeoutError:
            raise NoAnswer(f"timed out after {self.timeout:g} seconds") from None
        except (OSError, _http.InvalidRequest) as error:
            raise NoAnswer(f"could not be reached ({error})") from None

    def _describe_error(self, response: "HttpResponse") -> str:
        try:
            detail = json.loads(response.body)["error"]
            detail = str(detail["message"] if isinstance(detail, dict) else detail)
        except (ValueError, LookupError, TypeError, RecursionError):
            detail = ""
        if self._key:
            detail = detail.replace(self._key, MASK)
        suffix = f" ({formatting.shorten(detail, 200)})" if detail else ""
        return f"answered HTTP {response.status} {response.reason}{suffix}"
