"""Where alerts go in the tests: a real ntfy server, and a fake for Apprise's json:// and for heartbeats."""

import json
import socket
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(look, seconds):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"nothing came in {seconds} s"
        time.sleep(0.2)
    return found


class Ntfy:
    def __init__(self, place):
        self._place, self.url = place, f"ntfy://{place}/topic-SeCrEt"
        self._forgotten = 0

    def forget(self):
        """Leaves the messages so far out of later answers."""
        self._forgotten += len(self.messages())

    def messages(self):
        with _DIRECT.open(f"http://{self._place}/topic-SeCrEt/json?poll=1") as answer:
            return [json.loads(line) for line in answer][self._forgotten :]

    def is_ready(self):
        with suppress(OSError):
            return self.messages() == []


@contextmanager
def ntfy_server(address):
    with socket.create_server((address, 0)) as free:
        place = f"{address}:{free.getsockname()[1]}"
    command = ["ntfy", "serve", f"--listen-http={place}", "--visitor-request-limit-burst=100000"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            eventually((ntfy := Ntfy(place)).is_ready, 30)
            yield ntfy
        finally:
            server.kill()


class _Handler(BaseHTTPRequestHandler):
    def _answer(self, kept, what):
        kept += [] if self.server.is_down else [what]
        self.send_response(503 if self.server.is_down else 200)
        self.end_headers()

    def do_GET(self):
        self._answer(self.server.beats, self.path)

    def do_POST(self):
        self._answer(self.server.alerts, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def log_message(self, *_):
        pass


@contextmanager
def fake_receiver(address="127.0.0.1"):
    """It has the `alerts` and the `beats` that it took, and takes none while it `is_down`."""
    with ThreadingHTTPServer((address, 0), _Handler) as server:
        server.alerts, server.beats, server.is_down = [], [], False
        server.place = f"{address}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
