"""One stand-in for every vendor's servers: a proxy on loopback that answers each request itself.

An agent that is given it as its proxy runs in its true subscription mode, with no address changed. Nothing is passed
on to the host that a request names. Requests for a model are answered by the scripted model, and the rest with 404.
"""

import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import zstandard

KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")


@dataclass(frozen=True)
class Call:
    """One request that reached the stand-in."""

    method: str
    host: str
    path: str
    headers: dict
    body: bytes = field(repr=False)

    @property
    def address(self):
        return self.host + self.path

    @property
    def token(self):
        """The login or key that came with the request."""
        value = next((self.headers[name] for name in KEY_HEADERS if name in self.headers), "")
        return value.rpartition(" ")[2]

    @property
    def fields(self):
        """The body, whether it is JSON or a form."""
        if self.body.startswith(b"{"):
            return json.loads(self.body)
        return dict(parse_qsl(self.body.decode()))

    def holds(self, text):
        return text in str(self.headers) or text.encode() in self.body


@dataclass(frozen=True)
class Reply:
    """What the stand-in answers. A body that is not bytes is sent as JSON."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


class StandIn:
    """The routes that the stand-in answers, and the requests that it has seen."""

    def __init__(self, authority, model):
        self.authority = authority
        self.url = ""
        self.calls = []
        self.model_calls = []
        """The calls that the scripted model has answered."""
        self._model = model
        self._routes = []

    @property
    def env(self):
        """The variables that lead an agent here, and nowhere else."""
        return dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], self.url) | {
            "NO_PROXY": "127.0.0.1",
            "SSL_CERT_FILE": str(self.authority.path),
            "NODE_EXTRA_CA_CERTS": str(self.authority.path),
            # Without these two, cloud libraries would look for a metadata server.
            "METADATA_SERVER_DETECTION": "none",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def route(self, pattern, answer):
        """Answer what fits `METHOD host/path`, with a Reply, a document or a function of the call. The last wins."""
        self._routes.insert(0, (pattern, answer))

    def calls_to(self, pattern):
        return [call for call in self.calls if fnmatchcase(call.address, pattern)]

    def answer(self, call):
        self.calls.append(call)
        for pattern, answer in self._routes:
            if fnmatchcase(f"{call.method} {call.address}", pattern):
                reply = answer(call) if callable(answer) else answer
                return reply if isinstance(reply, Reply) else Reply(reply)
        return Reply({"error": {"message": "Not found."}}, 404)

    def ask_model(self, call, path=None, body=None):
        """The scripted model's reply to a call, or to another path or body in its place."""
        if call.method == "POST":
            self.model_calls.append(call)
        headers = {name: call.headers[name] for name in KEY_HEADERS if name in call.headers}
        with closing(http.client.HTTPConnection(urlsplit(self._model.url).netloc)) as connection:
            connection.request(call.method, path or call.path, body or call.body, headers)
            response = connection.getresponse()
            return Reply(response.read(), response.status, {"content-type": response.getheader("content-type", "")})


@contextmanager
def standing_in(authority, model):
    """Run a stand-in until the block ends."""
    stand_in = StandIn(authority, model)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.stand_in = stand_in
        stand_in.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield stand_in
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    """Serves one connection: plain requests, or a tunnel in which it plays the host."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # An agent may be ended at any moment.
            super().handle()

    def finish(self):
        super().finish()
        self.connection.close()

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        host = self.path.rpartition(":")[0]
        self.send_response(200)
        self.end_headers()
        self.close_connection = False
        is_plain = self.connection.recv(1, socket.MSG_PEEK).isalpha()
        if not is_plain:
            self.rfile.close()
            self.request = self.server.stand_in.authority.context_for(host).wrap_socket(self.request, server_side=True)
            self.setup()

    def do_GET(self):
        call = Call(
            method=self.command,
            host=self.headers["host"].removesuffix(":443"),
            path=urlsplit(self.path).path,
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self._read_body(),
        )
        self._send(self.server.stand_in.answer(call))

    do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

    def _read_body(self):
        if self.headers["transfer-encoding"] == "chunked":
            body = b"".join(self._read_chunks())
        else:
            body = self.rfile.read(int(self.headers["content-length"] or 0))
        if self.headers["content-encoding"] == "zstd":
            return zstandard.ZstdDecompressor().decompressobj().decompress(body)
        return body

    def _read_chunks(self):
        while size := int(self.rfile.readline().strip() or b"0", 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"content-type": "application/json", "content-length": len(body)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
