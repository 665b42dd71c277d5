"""A scripted, OpenAI-compatible model on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from offline_mem0 import hashed_words


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 200
        if self.path.endswith("/embeddings"):
            texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
            body = {
                "data": [{"index": i, "embedding": hashed_words(t)} for i, t in enumerate(texts)]
            }
        else:
            self.server.requests.append(request)
            reply = self.server.reply(request)
            if isinstance(reply, int):
                status, body = reply, {"error": {"message": "scripted failure"}}
            else:
                body = {
                    "choices": [{"index": 0, "message": {"role": "assistant", "content": reply}}]
                }
        encoded = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def log_message(self, *args):
        pass


@contextmanager
def model_server():
    """Set `reply` to a function from a chat request to its text, or to an HTTP error status."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.requests = []
        server.reply = lambda request: ""
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
