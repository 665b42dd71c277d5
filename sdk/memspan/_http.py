"""The HTTP client for memspan's own requests: OTLP exports and calls to a model.

Importing `requests` is slow, so import this module only when there is something to send.
"""

from __future__ import annotations

import contextlib
import math
import ssl
import sys
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import requests

_MAX_RESPONSE_BYTES = 4 * 1024 * 1024
_CHUNK_BYTES = 64 * 1024


class InvalidRequest(Exception):
    """The URL or a header is not valid in HTTP. Neither is quoted, as either may hold a key."""


class HttpResponse(NamedTuple):
    status: int
    reason: str
    body: bytes
    retry_after: int | None
    """How many seconds the server asked the client to wait."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


def post(session: requests.Session, url: str, body: bytes, **options: Any) -> HttpResponse:
    """Send one request, with any further `options` of `requests`.

    No redirect is followed: data and keys go only to the address that the user named, and a
    redirected POST could turn into a GET that succeeds.

    Raises:
        InvalidRequest: Nothing was sent.
        OSError: No response came. `TimeoutError` means that the server was too slow.
    """
    handled = sys.exc_info()[1]  # an error that the caller is handling is no cause of ours
    try:
        with session.post(url, body, allow_redirects=False, stream=True, **options) as response:
            content = bytearray()
            for chunk in response.iter_content(_CHUNK_BYTES):
                content += chunk
                if len(content) >= _MAX_RESPONSE_BYTES:
                    break
    except ValueError:
        raise InvalidRequest("the address or a header is not valid in HTTP") from None
    except OSError as error:
        # The message of `requests` quotes the URL. The innermost error names only the cause.
        cause: BaseException = error
        while (inner := cause.__cause__ or cause.__context__) and inner is not handled:
            cause = inner
        kind = TimeoutError if isinstance(cause, TimeoutError) else OSError
        raise kind(getattr(cause, "strerror", None) or str(cause)) from None
    retry_after = _seconds_until(response.headers.get("Retry-After", "").strip())
    return HttpResponse(response.status_code, response.reason, bytes(content), retry_after)


def _seconds_until(retry_after: str) -> int | None:
    """Read a `Retry-After` header, which holds either seconds or a date."""
    if retry_after.isdecimal():
        return int(retry_after[:9])
    with contextlib.suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(math.ceil(mktime_tz(date) - time.time()), 0)
    return None


def system_certificates() -> str | None:
    """Return the path of the operating system's CA certificates, which `requests` ignores."""
    paths = ssl.get_default_verify_paths()
    return paths.cafile or paths.capath
