"""A scripted model on loopback, which speaks OpenAI's, Anthropic's and Gemini's protocols."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from offline_mem0 import hashed_words


class ToolCall(NamedTuple):
    name: str
    arguments: dict


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _chat(reply, streamed):
    base = {"id": "c1", "created": 1, "model": "m"}
    base["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    if isinstance(reply, ToolCall):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": "t1", "type": "function", "function": function}
        parts, reason = [{"content": None, "tool_calls": [call]}], "tool_calls"
    else:
        parts, reason = [{"content": t} for t in (_halves(reply) if streamed else [reply])], "stop"
    parts[0]["role"] = "assistant"
    if not streamed:
        choice = {"index": 0, "message": parts[0], "finish_reason": reason}
        return base | {"object": "chat.completion", "choices": [choice]}
    choices = [{"index": 0, "delta": part, "finish_reason": None} for part in parts]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    return [base | {"object": "chat.completion.chunk", "choices": [c]} for c in choices]


def _responses(reply, streamed):
    if isinstance(reply, ToolCall):
        item = {"type": "function_call", "call_id": "t1", "name": reply.name}
        item["arguments"] = json.dumps(reply.arguments)
    else:
        part = {"type": "output_text", "text": reply, "annotations": []}
        item = {"type": "message", "id": "m1", "role": "assistant", "content": [part]}
    whole = {"id": "r1", "object": "response", "status": "completed", "output": [item]}
    if not streamed:
        return whole
    at = {"output_index": 0, "content_index": 0, "item_id": "m1", "sequence_number": 0}
    delta = {"type": "response.output_text.delta", "logprobs": [], **at}
    return [
        {"type": "response.created", "response": whole | {"output": []}},
        {"type": "response.output_item.added", "item": item | {"content": []}, **at},
        {"type": "response.content_part.added", "part": part | {"text": ""}, **at},
        *(delta | {"delta": text} for text in _halves(reply)),
        {"type": "response.completed", "response": whole},
    ]


def _anthropic(reply, streamed):
    block = {"type": "text", "text": reply}
    if isinstance(reply, ToolCall):
        block = {"type": "tool_use", "id": "t1", "name": reply.name, "input": reply.arguments}
    usage = {"input_tokens": 1, "output_tokens": 1}
    whole = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    if not streamed:
        return whole | {"content": [block], "stop_reason": "end_turn"}
    deltas = [{"type": "text_delta", "text": text} for text in _halves(reply)]
    return [
        {"type": "message_start", "message": whole | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | {"text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini(reply, streamed):
    if isinstance(reply, ToolCall):
        parts = [{"functionCall": {"name": reply.name, "args": reply.arguments}}]
    else:
        parts = [{"text": text} for text in (_halves(reply) if streamed else [reply])]
    chunks = [{"candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    return chunks if streamed else chunks[0]


_PROTOCOLS = {"/completions": _chat, "/responses": _responses, "/messages": _anthropic}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path.endswith("/embeddings"):
            texts = request["input"] if isinstance(request["input"], list) else [request["input"]]
            data = [{"index": i, "embedding": hashed_words(t)} for i, t in enumerate(texts)]
            self._send(200, {"data": data})
            return
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        reply = self.server.reply(request)
        if isinstance(reply, int):
            self._send(reply, {"error": {"code": reply, "message": "scripted failure"}})
            return
        speak = next((p for end, p in _PROTOCOLS.items() if path.endswith(end)), _gemini)
        if request.get("stream") or path.endswith(":streamGenerateContent"):
            self._stream(speak(reply, True))
        else:
            self._send(200, speak(reply, False))

    def _send(self, status, body):
        encoded = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    def _stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            if event is events[-1]:
                self.server.may_end_stream.wait(60)
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """A client may hang up on a stream."""


@contextmanager
def model_server():
    """Set `reply` to a function from a request to a text, a `ToolCall` or an HTTP error status.

    Clear `may_end_stream` to hold back the last event of a stream.
    """
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.root = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.root}/v1"
        server.requests = []
        server.keys = set()
        server.reply = lambda request: ""
        server.may_end_stream = threading.Event()
        server.may_end_stream.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_end_stream.set()
        server.shutdown()
