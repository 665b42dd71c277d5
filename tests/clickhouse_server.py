"""The embedded ClickHouse engine behind ClickHouse's HTTP protocol. Its argument is a folder.

It lets tests use the client that production uses, from many processes. Every statement is run by
the real engine, which cannot do three things that a server can:

- It has no users, so the password is checked here.
- It has no DDL queue, so ON CLUSTER is dropped. The cluster `two` has two shards that are both this
  engine, so a Distributed table returns each row twice. A mutation on the cluster is taken to need
  an hour, so a statement that waits for one fails if its `distributed_ddl_task_timeout` is shorter.
- Its replicated tables stay read-only, so they are made plain, except in the database `replicated`.

The database `cloud` stands for ClickHouse Cloud behind its load balancer. A SELECT goes to a
replica that lags, the database `cloud_stale`, unless it sets `select_sequential_consistency`.
"""

import base64
import contextlib
import email
import re
import socket
import ssl
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

USER, PASSWORD = "ada", "p@ss/w:rd?#"
_LONGEST_FIELD = 128 * 1024  # a server's http_max_field_value_size
_DDL_TIMEOUT = "distributed_ddl_task_timeout"  # in seconds; a negative one never ends
_SHARD = "<shard><replica><host>127.0.0.1</host><port>PORT</port></replica></shard>"
_CONFIG = f"""<clickhouse>
    <tcp_port>PORT</tcp_port><!-- unused, but it makes the engine take both shards for itself -->
    <remote_servers><two>{_SHARD * 2}</two></remote_servers>
    <zookeeper><implementation>testkeeper</implementation></zookeeper>
    <macros><shard>1</shard><replica>a</replica></macros>
</clickhouse>"""
_READ = re.compile(rb"\s*(?:SELECT|WITH)\b|--")  # a query with parameters comes as form data
_NOT_FOR_THE_ENGINE = re.compile(
    "param_.*|database|query_id|client_protocol_version|wait_end_of_query|prefer_localhost_replica"
)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    is_down = False

    def setup(self):
        super().setup()
        self.engine, self.settings = None, {}

    def finish(self):
        if self.engine is not None:
            self.engine.close()

    def log_message(self, *_):
        pass

    def do_POST(self):
        url, body = urlsplit(self.path), self.body()
        if url.path in ("/down", "/up"):
            Handler.is_down = url.path == "/down"
            return self.answer(b"")
        if Handler.is_down:
            self.close_connection = True
            return None
        try:
            return self.answer(self.run(dict(parse_qsl(url.query, keep_blank_values=True)), body))
        except RuntimeError as error:
            return self.answer(str(error).encode(), re.search(r"Code: (\d+)", str(error))[1])

    def body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return body

    def run(self, fields, body):
        if self.headers["Authorization"] != "Basic " + _encoded(f"{USER}:{PASSWORD}"):
            raise RuntimeError(
                "Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)"
            )
        if self.headers.get_content_maintype() == "multipart":
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            for part in email.message_from_bytes(head + body).get_payload():
                name = part.get_param("name", header="Content-Disposition")
                fields[name] = part.get_payload(decode=True).decode()
            body = fields.pop("query").encode()
        if any(len(value) > _LONGEST_FIELD for value in fields.values()):
            raise RuntimeError("Code: 1000. DB::Exception: Field value too long.")
        self.engine = self.engine or connect()
        wanted = {name: v for name, v in fields.items() if not _NOT_FOR_THE_ENGINE.fullmatch(name)}
        for name, value in wanted.items() - self.settings.items():
            self.engine.query(f"SET {name} = '{value}'")
        self.settings = wanted
        database, is_read = fields.get("database", "default"), _READ.match(body)
        if database == "cloud" and is_read and fields.get("select_sequential_consistency") != "1":
            database = "cloud_stale"
        self.engine.query(f"USE `{database}`")
        if self.headers.get("Content-Encoding"):
            return self.insert(_unpacked(body, self.headers["Content-Encoding"]))
        query, _, format_ = body.decode().partition("\n FORMAT ")
        if " ON CLUSTER " in query and "mutations_sync = 2" in query:
            given = re.search(rf"{_DDL_TIMEOUT} = (-?\d+)", query)
            if 0 < int(given[1] if given else fields.get(_DDL_TIMEOUT, 180)) < 3600:
                raise RuntimeError("Code: 159. DB::Exception: Watching task. (TIMEOUT_EXCEEDED)")
        query = query.replace(" ON CLUSTER `two`", "")
        if "`replicated`" not in query:
            query = re.sub(r"Replicated(\w+)\('.*?', '.*?'(, )?", r"\1(", query)
        bound = {name[6:]: value for name, value in fields.items() if name.startswith("param_")}
        return self.engine.query(query, format_ or "TabSeparated", params=bound).bytes()

    def insert(self, body):
        statement, _, rows = body.partition(b" FORMAT Native\n")
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(rows)
            self.engine.query(f"{statement.decode()} FROM INFILE '{file.name}' FORMAT Native")
        return b""

    def answer(self, body, error=None):
        self.send_response(500 if error else 200)
        if error:
            self.send_header("X-ClickHouse-Exception-Code", error)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _encoded(text):
    return base64.b64encode(text.encode()).decode()


def _unpacked(body, encoding):
    from clickhouse_connect.driver import compression

    if encoding == "zstd":
        return compression._zstd_decompress(body)
    import lz4.frame

    whole = b""
    while body:  # a frame for each block
        part, used = lz4.frame.decompress(body, return_bytes_read=True)
        whole, body = whole + part, body[used:]
    return whole


def connect():
    import chdb

    return chdb.connect(f"{sys.argv[1]}/engine?config-file={sys.argv[1]}/config.xml")


def main():
    """Prints its plain port and its TLS port, and serves until its standard input closes."""
    folder = Path(sys.argv[1])
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    (folder / "config.xml").write_text(_CONFIG.replace("PORT", str(reserved.getsockname()[1])))
    plain, secure = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with contextlib.closing(connect()):
        for server in (plain, secure):
            threading.Thread(target=server.serve_forever, daemon=True).start()
        print(plain.server_port, secure.server_port, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
