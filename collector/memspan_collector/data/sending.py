"""Sends exported lines, or a queue of the outbox, to an OTLP endpoint that a command names."""

import contextlib
import os
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from memspan import _http
from memspan._otlp import destination, dropped_spans, json_decoder, outbox, sender
from memspan._otlp.backend_attributes import Adjust
from memspan._otlp.batch_sender import BatchSender, BatchStatus
from memspan._otlp.destination import Destination
from memspan._otlp.json_decoder import DecodedSpan
from memspan._otlp.sender import RequestSettings, SendResult, SendStatus
from memspan._otlp.spool_files import SizeCap
from memspan_collector import formatting
from memspan_collector.errors import MemspanError

_PAUSES = (0.5, 1, 2, 4)
_LONGEST_PAUSE = 300
_TIMEOUT = 30


@dataclass
class SendReport:
    sent: int = 0
    """Includes the rejected spans."""
    rejected: int = 0
    cause: str = ""


class ExportEndpoint:
    def __init__(
        self,
        url: str | None,
        protocol: str | None,
        headers: Mapping[str, str],
        pem_files: Mapping[str, Path | None],
    ) -> None:
        """`pem_files` are by their fields of `RequestSettings`. What is None is taken from the
        `OTEL_EXPORTER_OTLP_*` variables, unless those are for another host."""
        if url == "":  # as from an unset variable of a script, which must not choose another host
            raise MemspanError("--endpoint takes an OTLP address, such as http://127.0.0.1:4318.")
        applies = url is None or not _environment_names_another(url)
        try:
            found = (
                destination.find(url, protocol)
                if applies
                else destination.parse(url or "", protocol)
            )
        except destination.BadSetting as problem:
            raise MemspanError(f"Cannot use that endpoint: {problem}.") from None
        if found is None:
            raise MemspanError("Name the endpoint with --endpoint or $OTEL_EXPORTER_OTLP_ENDPOINT.")
        headers = {name.lower(): value for name, value in headers.items()}
        settings = sender.request_settings(headers) if applies else RequestSettings(headers, None)
        if not (applies and destination.otlp_setting("TIMEOUT")):
            settings = replace(settings, timeout=_TIMEOUT)
        if found.protocol == "http" and not (settings.ca or os.environ.get("REQUESTS_CA_BUNDLE")):
            settings = replace(settings, ca=_http.system_certificates())
        given = {field: str(path) for field, path in pem_files.items() if path}
        self.destination, self.name = found, found.name
        self._sender = sender.sender_for(found, replace(settings, **given))  # type: ignore[arg-type]

    def send(self, lines: Iterable[bytes], adjust: Adjust) -> SendReport:
        report = SendReport()
        with contextlib.closing(self._sender):
            for line in lines:
                spans = json_decoder.own_spans(line)
                for span in spans:
                    span.attributes = adjust(span.attributes)
                result = self._send_with_retries(spans, report.sent)
                report.sent += len(spans)
                report.rejected += result.rejected
                report.cause = report.cause or result.cause
        return report

    def send_queue(self, queue: Path, adjust: Adjust) -> SendReport:
        """Empty a queue of the outbox. What is not sent stays in it."""
        no_cap = SizeCap(
            queue.parent, sys.maxsize, dropped_spans.Cause.OUTBOX_FULL, outbox.sent_bytes
        )
        batches, failures = BatchSender(queue, no_cap, self.name, self._sender, adjust), 0
        with contextlib.closing(self._sender):
            while BatchStatus.FAILED in (statuses := set(batches.send_all(lambda path: False))):
                failures = 0 if BatchStatus.SENT in statuses else failures
                self._wait_or_give_up(batches.last_result, failures, batches.sent)
                failures += 1
        if BatchStatus.BUSY in statuses:
            raise MemspanError(f"A running agent is sending from {queue.name}. Stop it first.")
        return SendReport(batches.sent + batches.refused, batches.refused)

    def _send_with_retries(self, spans: list[DecodedSpan], sent: int) -> SendResult:
        failures = 0
        while (result := self._sender.send(spans)).status is not SendStatus.ACCEPTED:
            self._wait_or_give_up(result, failures, sent)
            failures += 1
        return result

    def _wait_or_give_up(self, result: SendResult, earlier_failures: int, sent: int) -> None:
        if result.status is SendStatus.INVALID_SETTINGS:
            raise MemspanError(
                f"Nothing can be sent: {result.cause}. Addresses and headers must be ASCII, with "
                "no line breaks, and certificates must be PEM files."
            )
        may_retry = result.is_transient and earlier_failures < len(_PAUSES)
        if may_retry and result.retry_after <= _LONGEST_PAUSE:
            time.sleep(max(_PAUSES[earlier_failures], result.retry_after))
            return
        failure = "answered {}" if result.answered else "could not be reached ({})"
        advice = "Check --endpoint and --header, and try again"
        if result.retry_after:
            advice = f"It asks you to try again in {result.retry_after:,.0f} s"
        raise MemspanError(
            f"{self.name} {failure.format(result.cause)}, after taking "
            f"{formatting.count(sent, 'span')}. {advice}."
        )


def _environment_names_another(url: str) -> bool:
    """Return whether the environment's keys are meant for another host or port than `url`."""

    def address(found: Destination) -> str:
        return urlsplit(found.name).netloc

    if (named := destination.otlp_setting("ENDPOINT")) is None:
        return False
    with contextlib.suppress(destination.BadSetting):
        return address(destination.parse(named, "grpc")) != address(destination.parse(url, "grpc"))
    return True
