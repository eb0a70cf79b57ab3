"""A small HTTP server with routes, under the Daytona and Vercel fakes."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import parse_qsl, urlsplit

from .base import Fake, Request


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    path: str
    case: str
    token: str
    query: dict
    headers: dict
    body: bytes


class RestFake(Fake):
    """`overrides` maps "GET /path" to a Reply that is served instead of the usual one."""

    def __init__(self):
        super().__init__()
        self.overrides = {}

    def _listen(self, cleanup, address):
        server = _Server((address, 0), _Handler)
        server.fake = self
        cleanup.callback(server.server_close)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        cleanup.callback(server.shutdown)
        return f"http://{address}:{server.server_address[1]}"

    def _answer(self, method, target, headers, body):
        url = urlsplit(target)
        token = headers.get("authorization", "").removeprefix("Bearer ")
        call = Call(url.path, self._case_of(token), token, dict(parse_qsl(url.query)), headers, body)
        name = f"{method} {url.path}"
        mishap, wait = self._receive(Request(name, call.case, method != "GET", call.query, headers))
        if mishap == "unreachable":
            return None
        if mishap == "throttled":
            reply = self._error(call, 429, "Too many requests")
            reply.headers["Retry-After"] = str(wait)
            return reply
        if mishap == "failing":
            return self._error(call, 503, "Service unavailable")
        if mishap == "refused":
            return self._refuse(call)
        if name in self.overrides:
            return self.overrides[name]
        for pattern, handler in self._routes().items():
            if match := re.fullmatch(pattern, name):
                return handler(call, *match.groups())
        return self._error(call, 404, f"Cannot {name}")


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    def server_bind(self):
        TCPServer.server_bind(self)  # HTTPServer's own would look the address up in DNS.


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.fake._answer(self.command, self.path, headers, body)
        if reply is None:
            return
        content = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        defaults = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (defaults | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_DELETE = handle_any

    def log_message(self, *_):
        """`Fake.requests` is the log."""
