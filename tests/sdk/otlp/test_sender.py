"""The standard `OTEL_EXPORTER_OTLP_*` variables, against real HTTP and gRPC servers."""

import datetime
import ipaddress
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from email.utils import formatdate

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.instrumentation.utils import is_instrumentation_enabled

import memspan
from memspan import Record
from memspan._otlp import protobuf, sender
from otlp_backend import running_backend


@pytest.fixture
def pem(tmp_path):
    """One file with a self-signed certificate for 127.0.0.1, and another with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding, files = serialization.Encoding.PEM, (tmp_path / "cert.pem", tmp_path / "key.pem")
    files[0].write_bytes(certificate.public_bytes(encoding))
    files[1].write_bytes(
        key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return files


@contextmanager
def grpc_server(export, credentials=None):
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    handler = grpc.method_handlers_generic_handler(protobuf.GRPC_SERVICE, methods)
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    if credentials:
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0)


def delivered(folder, url, **options):
    memspan.init(folder.path, endpoint=url, **options)
    memspan.store(Record("a"))
    return any(memspan.flush() for _ in range(2))


def check_certificates_are_needed_and_used(folder, monkeypatch, pem, url, protocol="http"):
    """The SDK delivers its third span, and `export` then sends all three."""
    certificate, key = map(str, pem)
    options = {"protocol": protocol, "headers": {"Key": "new"}}
    assert not delivered(folder, url, **options)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", certificate)
    assert not delivered(folder, url, **options)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_CERTIFICATE", certificate)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY", key)
    assert delivered(folder, url, **options)
    for name in ("CERTIFICATE", "TRACES_CLIENT_CERTIFICATE", "TRACES_CLIENT_KEY"):
        monkeypatch.delenv(f"OTEL_EXPORTER_OTLP_{name}")
    files = ["--certificate", certificate, "--client-certificate", certificate, "--client-key", key]
    to = ["--endpoint", url, "--protocol", protocol, "--header", "Key=new"]
    assert folder.invoke("export", *to, *files).exit_code == 0


def test_mutual_tls_over_http(folder, backend, monkeypatch, pem):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pem)
    context.load_verify_locations(pem[0])
    context.verify_mode = ssl.CERT_REQUIRED
    with type(backend)() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = server.url.replace("http:", "https:")
        try:
            check_certificates_are_needed_and_used(folder, monkeypatch, pem, url)
        finally:
            server.shutdown()
    assert len(server.spans) == 4


@pytest.mark.parametrize("compression", ["gzip", "deflate"])
def test_mutual_tls_and_headers_over_grpc(folder, monkeypatch, pem, compression):
    spans, metadata = [], {}

    def export(body, context):
        spans.extend(protobuf.spans(body))
        metadata.update({key: value for key, value in context.invocation_metadata()})  # noqa: C416
        return b""

    certificate, key = (file.read_bytes() for file in pem)
    credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, True)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "team=blue%20sky,key=old")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    with grpc_server(export, credentials) as port:
        url = f"https://127.0.0.1:{port}"
        check_certificates_are_needed_and_used(folder, monkeypatch, pem, url, "grpc")
    assert (len(spans), metadata["team"], metadata["key"]) == (4, "blue sky", "new")


@pytest.mark.parametrize(("protocol", "cause"), [("http", "timed out"), ("grpc", "DEADLINE")])
def test_the_timeout_ends_a_request(folder, monkeypatch, caplog, protocol, cause):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "0.05")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert not delivered(folder, url, protocol=protocol)
    assert cause in caplog.text


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_bad_header_is_named_without_its_value(folder, backend, caplog, protocol):
    assert not delivered(folder, backend.url, protocol=protocol, headers={"key": "hunter2\n"})
    assert "header is not valid" in caplog.text
    assert "hunter2" not in caplog.text
    assert folder.doctor()["export"]["waiting"] == 1


@pytest.mark.parametrize("name", ["TIMEOUT", "COMPRESSION"])
def test_a_bad_setting_is_reported_and_ignored(folder, backend, monkeypatch, caplog, name):
    monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", "plenty")
    assert delivered(folder, backend.url)
    assert f"the OTLP {name.lower()} must be" in caplog.text


def test_the_hosts_instrumentation_is_off_while_sending(folder, backend, monkeypatch):
    enabled, send = [], sender.HttpSender.send

    def watched(*args):
        enabled.append(is_instrumentation_enabled())
        return send(*args)

    monkeypatch.setattr(sender.HttpSender, "send", watched)
    assert delivered(folder, backend.url)
    assert enabled == [False]


@pytest.mark.parametrize(("meant_for", "key"), [("it", "secret"), ("another", None)])
def test_the_export_command_takes_the_variables_unless_they_are_for_another_endpoint(
    recording, backend, monkeypatch, meant_for, key
):
    memspan.store(Record("a"))
    named = backend.url if meant_for == "it" else "http://127.0.0.1:9"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", named)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=secret")
    recording.invoke("export", "--endpoint", f"{backend.url}?team=blue")
    ((path, headers, _, _),) = backend.seen
    assert (path, len(backend.spans), headers["Authorization"]) == ("/v1/traces?team=blue", 1, key)


def test_the_export_command_goes_through_a_proxy(recording, backend, monkeypatch):
    memspan.store(Record("a"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", backend.url)
    with running_backend() as behind:
        recording.invoke("export", "--endpoint", behind.url)
    assert ([path for path, *_ in backend.seen], behind.seen) == ([f"{behind.url}/v1/traces"], [])


@pytest.mark.parametrize("form", [str, lambda wait: formatdate(time.time() + wait, usegmt=True)])
def test_retry_after_is_read_as_seconds_or_a_date(backend, form):
    backend.status, backend.retry_after = lambda body: 429, form(600)
    result = sender.HttpSender(backend.url, sender.request_settings(None)).send([])
    assert result.retry_after == pytest.approx(600, abs=60)


@pytest.mark.parametrize("trailer", ["grpc-status-details-bin", "google.rpc.retryinfo-bin"])
def test_retry_info_is_read_from_grpc(trailer):
    info, status = RetryInfo(retry_delay={"seconds": 90}), Status(code=8)
    status.details.add().Pack(info)

    def export(body, context):
        value = status if "status" in trailer else info
        context.set_trailing_metadata([(trailer, value.SerializeToString())])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "Slow down.")

    with grpc_server(export) as port:
        client = sender.GrpcSender(f"http://127.0.0.1:{port}", sender.request_settings(None))
        result = client.send([])
        client.close()
    assert (result.retry_after, result.is_transient) == (90, True)
