"""The options of the commands that send spans to an OTLP endpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memspan_collector.errors import MemspanError

if TYPE_CHECKING:
    from memspan_collector.data.sending import ExportEndpoint


def _option(help: str, **more: Any) -> Any:
    return typer.Option(help=help, rich_help_panel="Sending over OTLP", **more)


def _pem_file(help: str) -> Any:
    return _option(f"A PEM file: {help}.", exists=True, dir_okay=False)


@dataclass
class EndpointOptions:
    endpoint: Annotated[str | None, _option("Send to this OTLP address.")] = None
    header: Annotated[list[str] | None, _option("NAME=VALUE. May be repeated.")] = None
    protocol: Annotated[
        str | None, _option("grpc or http/protobuf. Default: grpc for port 4317, else HTTP.")
    ] = None
    certificate: Annotated[Path | None, _pem_file("the server's certificate authority")] = None
    client_certificate: Annotated[Path | None, _pem_file("your certificate")] = None
    client_key: Annotated[Path | None, _pem_file("the key of your certificate")] = None

    def open(self) -> "ExportEndpoint":
        from memspan_collector.data.sending import ExportEndpoint  # slow to import

        files = {
            "ca": self.certificate,
            "client_certificate": self.client_certificate,
            "client_key": self.client_key,
        }
        headers = dict(map(_header, self.header or ()))
        return ExportEndpoint(self.endpoint, self.protocol, headers, files)


def _header(given: str) -> tuple[str, str]:
    name, equals, value = given.partition("=")
    if not equals or ":" in name:
        raise MemspanError("--header takes NAME=VALUE, such as 'Authorization=Bearer TOKEN'.")
    return name.strip(), value.strip()
