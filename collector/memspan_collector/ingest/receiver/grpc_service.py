"""Receives OTLP over gRPC."""

from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus

import grpc

from memspan._otlp import protobuf
from memspan_collector.errors import MemspanError
from memspan_collector.ingest.receiver.access import Access, Refusal
from memspan_collector.ingest.receiver.intake import MAX_BYTES, MAX_REQUESTS, Intake

_CODES = {
    HTTPStatus.UNAUTHORIZED: grpc.StatusCode.UNAUTHENTICATED,
    HTTPStatus.SERVICE_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
}


def start(intake: Intake, access: Access, address: str) -> tuple[grpc.Server, int]:
    """Start the server, and return it with its port."""

    def export(body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            metadata = {key: value for key, value in context.invocation_metadata()}  # noqa: C416
            access.authorise(str(metadata.get("authorization", "")))
            with intake.slot():
                return intake.accept(body, is_json=False).SerializeToString()
        except Refusal as refusal:
            code = _CODES.get(refusal.status, grpc.StatusCode.INVALID_ARGUMENT)
            context.abort(code, str(refusal))

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Export": grpc.unary_unary_rpc_method_handler(export)
    }
    server = grpc.server(
        ThreadPoolExecutor(MAX_REQUESTS),
        [grpc.method_handlers_generic_handler(protobuf.GRPC_SERVICE, methods)],
        # By default a second server could share the port, and take half of the spans.
        options=[("grpc.max_receive_message_length", MAX_BYTES), ("grpc.so_reuseport", 0)],
    )
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise MemspanError(
            f"Cannot listen on {address} for gRPC. Choose another port with --grpc-port."
        ) from None
    server.start()
    return server, port
