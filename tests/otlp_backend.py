"""A scripted OTLP/HTTP backend."""

import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if self.path.endswith("/v1/metrics"):
            self.server.metrics.append(ExportMetricsServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()
            return
        request = service.ExportTraceServiceRequest.FromString(body)
        spans = [s for r in request.resource_spans for c in r.scope_spans for s in c.spans]
        status = self.server.status(body)
        self.server.seen.append((self.path, self.headers, body, request))
        if status == 200:
            self.server.spans += spans
        answer = service.ExportTraceServiceResponse()
        answer.partial_success.rejected_spans = self.server.rejects
        self.send_response(status)
        if status != 200 and self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after)
        self.end_headers()
        self.wfile.write(answer.SerializeToString())

    def log_message(self, *args):
        pass


class Backend(ThreadingHTTPServer):
    """Keeps every span as it arrives, so that a duplicate shows. `status` scripts its answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.spans, self.metrics = [], [], []
        self.rejects, self.retry_after = 0, None
        self.status = lambda body: 200

    @property
    def bytes(self):
        return b"".join(body for _, _, body, _ in self.seen)

    def values(self, name):
        found = (item.value for span in self.spans for item in span.attributes if item.key == name)
        return [getattr(value, value.WhichOneof("value")) for value in found]


@contextmanager
def running_backend():
    with Backend() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
