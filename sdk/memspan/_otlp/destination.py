"""Reads the export settings from `init`'s arguments and the environment."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from memspan._guard import warn_once
from memspan._signals import reraise_signal

OWN_SWITCH, OTEL_SWITCH = "MEMSPAN_ENABLED", "OTEL_SDK_DISABLED"
WHY_DISABLED = {
    OWN_SWITCH: "MEMSPAN_ENABLED=false has switched recording off. Unset it to record.",
    OTEL_SWITCH: "OTEL_SDK_DISABLED=true has switched recording off. Set MEMSPAN_ENABLED=true to "
    "record all the same. To opt out of CrewAI's telemetry alone, set "
    "CREWAI_DISABLE_TELEMETRY=true instead.",
}

Signal = Literal["traces", "metrics"]

_TRACES_PATH = "/v1/traces"
_GRPC_PORT = 4317
_PROTOCOLS = {"grpc": "grpc", "http": "http", "http/protobuf": "http", "http/json": "http"}
_GEN_AI_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class BadSetting(ValueError):
    """An export setting is invalid. The message names the setting, and holds no credentials."""


@dataclass(frozen=True)
class Destination:
    url: str
    protocol: str

    @property
    def name(self) -> str:
        """The URL for messages, without a password or a query."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def find(
    endpoint: str | None = None, protocol: str | None = None, signal: Signal = "traces"
) -> Destination | None:
    """Return the endpoint to export to, or None if the signal stays on this machine.

    Raises:
        BadSetting: The endpoint or the protocol is invalid.
    """
    exact = None if endpoint else _setting(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    url = endpoint or exact or _setting("OTEL_EXPORTER_OTLP_ENDPOINT")
    exporters = (_setting(f"OTEL_{signal.upper()}_EXPORTER") or "otlp").lower()
    if not url or (not endpoint and "otlp" not in exporters):
        return None
    return parse(url, protocol or otlp_setting("PROTOCOL", signal), signal, add_path=not exact)


def parse(
    url: str, protocol: str | None, signal: Signal = "traces", *, add_path: bool = True
) -> Destination:
    """Complete an endpoint's URL and protocol, or raise `BadSetting` if either is invalid."""
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        default = "grpc" if parts.port == _GRPC_PORT else "http"
        protocol = (protocol or default).lower()
    except ValueError as error:
        reraise_signal(error)
        parts = urlsplit("")
    if not parts.hostname or parts.scheme not in ("http", "https", ""):
        raise BadSetting("the OTLP endpoint must be an address such as http://127.0.0.1:4318")
    if protocol not in _PROTOCOLS:
        raise BadSetting(f"the OTLP protocol must be grpc or http/protobuf, not {protocol!r}")
    if _PROTOCOLS[protocol] == "grpc":
        insecure = _is_on(
            f"OTEL_EXPORTER_OTLP_{signal.upper()}_INSECURE", "OTEL_EXPORTER_OTLP_INSECURE"
        )
        scheme = parts.scheme or ("http" if insecure else "https")
        return Destination(f"{scheme}://{parts.netloc}", "grpc")
    if not parts.scheme:
        raise BadSetting("the OTLP endpoint must start with http:// or https://")
    if add_path:
        base = parts.path.rstrip("/").removesuffix(_TRACES_PATH)
        parts = parts._replace(path=f"{base}/v1/{signal}")
    return Destination(parts.geturl(), "http")


def content_may_leave() -> bool:
    if _setting("MEMSPAN_EXPORT_CONTENT"):
        return _is_on("MEMSPAN_EXPORT_CONTENT")
    return (_setting(_GEN_AI_CAPTURE) or "").lower() in ("true", "span_only", "span_and_event")


def wants_openinference() -> bool:
    return _is_on("MEMSPAN_OPENINFERENCE")


def wants_unsampled() -> bool:
    return _is_on("MEMSPAN_EXPORT_UNSAMPLED")


def disabled_by() -> str | None:
    """Return the environment variable that switches recording off, if one does."""
    if _is_on(OWN_SWITCH):
        return None
    if (value := _setting(OWN_SWITCH)) is not None:
        if value.lower() in ("false", "0", "no"):
            return OWN_SWITCH
        warn_once(f"{OWN_SWITCH} must be true or false, not {value!r}; it is ignored")
    return OTEL_SWITCH if (_setting(OTEL_SWITCH) or "").lower() == "true" else None


def otlp_setting(name: str, signal: Signal = "traces") -> str | None:
    own = _setting(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return own or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _is_on(*names: str) -> bool:
    return any((_setting(name) or "").lower() in ("true", "1", "yes") for name in names)
