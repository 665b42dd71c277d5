"""Who may send spans and read metrics: anyone with the token, or without one, only loopback."""

import hmac
import ipaddress
import os
from http import HTTPStatus
from urllib.parse import urlsplit

from memspan_collector.errors import MemspanError


class Refusal(Exception):
    """The request failed and may not have been stored. Sending it again does no harm."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Access:
    def __init__(self, token: str | None) -> None:
        self._token = token

    @staticmethod
    def from_environment() -> "Access":
        return Access(os.environ.get("MEMSPAN_TOKEN", "").strip() or None)

    def check_listening_address(self, host: str) -> None:
        if self._token is None and not is_loopback(host):
            raise MemspanError(
                f"Other machines may reach {host or 'every address'}, so it needs a token. Set "
                "MEMSPAN_TOKEN, and have senders pass `Authorization: Bearer` with it."
            )

    def check_host(self, header: str) -> None:
        """Refuse DNS rebinding: a page that points its name at loopback still sends that name."""
        try:
            host = urlsplit(f"//{header}").hostname
        except ValueError:
            host = None
        if self._token is None and not is_loopback(host or ""):
            raise Refusal(
                HTTPStatus.FORBIDDEN, "Without a token, the Host must be localhost or 127.0.0.1."
            )

    def authorise(self, header: str | None) -> None:
        scheme, _, offered = (header or "").partition(" ")
        matches = hmac.compare_digest(offered.strip().encode(), (self._token or "").encode())
        if self._token is not None and not (matches and scheme.lower() == "bearer"):
            raise Refusal(
                HTTPStatus.UNAUTHORIZED, "Send the collector's token as `Authorization: Bearer …`."
            )


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
