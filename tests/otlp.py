"""Builds OTLP by hand, as another sender would, and runs a real collector to send it to."""

import base64
import http.client
import json
import re
import subprocess
from contextlib import closing, contextmanager

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from recording import MEMSPAN

JSON, PROTOBUF = "application/json", "application/x-protobuf"
EPOCH = 1_750_000_000 * 10**9
OPERATION = "gen_ai.operation.name"
TEA = {"id": "tea", "content": "Likes green tea"}
CAT = {"id": "cat", "content": "Owns two cats named Miso and Pip"}


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    if value is None:
        return {}
    if type(value) is int:
        return {"intValue": str(value)}
    return {{str: "stringValue", bool: "boolValue", float: "doubleValue"}[type(value)]: value}


def key_values(values):
    return [{"key": key, "value": any_value(value)} for key, value in values.items()]


def span(number, attributes, *, trace=1, parent=None, at=None, **fields):
    """`at` is its start and end in seconds; by default spans run one after the other."""
    start, end = at or (number, number + 0.5)
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        **({"parentSpanId": f"{parent:016x}"} if parent else {}),
        "name": "span",
        "startTimeUnixNano": str(EPOCH + int(start * 1e9)),
        "endTimeUnixNano": str(EPOCH + int(end * 1e9)),
        "attributes": key_values(attributes),
        **fields,
    }


def numbered(number, process="p", **place):
    """A native span that stores a memory."""
    attributes = {
        "memspan.schema": 1,
        "memspan.operation": "store",
        "memspan.process": process,
        "memspan.sequence": number,
        "memspan.records": json.dumps([{"id": f"m{number}", "role": "written"}]),
    }
    return span(number, attributes, **place)


def search(number, *hits, **place):
    return span(number, {OPERATION: "search_memory", "gen_ai.memory.records": list(hits)}, **place)


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def chat(number, prompt, reply="Noted.", **place):
    attributes = {
        OPERATION: "chat",
        "gen_ai.input.messages": said("system", prompt),
        "gen_ai.output.messages": said("assistant", reply),
    }
    return span(number, attributes, **place)


def agent(number, question, user=None, **place):
    attributes = {
        OPERATION: "invoke_agent",
        "gen_ai.conversation.id": "s1",
        "gen_ai.input.messages": said("user", question),
        "user.id": user,
    }
    return span(number, attributes, **place)


def document(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def as_json(*spans):
    return json.dumps(document(*spans)).encode()


def as_protobuf(traces):
    def base64_ids(item):
        ids = item.keys() & {"traceId", "spanId", "parentSpanId"}
        return item | {name: base64.b64encode(bytes.fromhex(item[name])).decode() for name in ids}

    converted = json.loads(json.dumps(traces), object_hook=base64_ids)
    return ParseDict(converted, TracesData()).SerializeToString()


def take_in(recording, *spans):
    file = recording.path.parent / "spans.json"
    file.write_bytes(as_json(*spans))
    (report,) = recording.json("import", str(file))
    assert not report["rejections"]
    return report


def everything(recording):
    """All that a user can read of a project."""
    turns = recording.turns()
    shown = [recording.show(turn["id"]) for turn in turns]
    ids = sorted({row["id"] for turn in shown for row in turn["memories"]})
    health = recording.doctor()
    del health["dir"]
    return turns, shown, list(map(recording.memory, ids)), recording.json("check"), health


class Collector:
    def __init__(self, process, with_grpc):
        self.process = process
        self.port = self._announced("HTTP")
        self.grpc_port = self._announced("gRPC") if with_grpc else None
        self.url = f"http://127.0.0.1:{self.port}"

    def _announced(self, protocol):
        line = next(line for line in self.process.stdout if f"over {protocol}" in line)
        return int(re.search(r"127\.0\.0\.1:(\d+)", line)[1])

    def request(self, method, path, body=None, headers=()):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            response.body = response.read()
            return response

    def post(self, body, content_type=JSON, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.request("POST", "/v1/traces", body, {"Content-Type": content_type, **headers})


@contextmanager
def collector(recording, *options, port=0, token="", **popen):
    command = [MEMSPAN, "collect", "--port", str(port), *options]
    environment = {**recording.environment, "MEMSPAN_TOKEN": token}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, **popen
    ) as process:
        try:
            yield Collector(process, "--grpc-port" in options)
        finally:
            process.kill()
