"""As much of Pulumi Cloud's API as the engine needs to keep stacks there, on loopback."""

import gzip
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_NOT_FOUND = 404, {"code": 404, "message": "Not Found"}
_EMPTY = {"version": 3, "deployment": {}}


def _conflict(message):
    return 409, {"code": 409, "message": f"Conflict: {message}"}


class PulumiCloud:
    """An access token is its user's name, which is also that user's organization."""

    def __init__(self):
        self.stacks = {}
        self.url = ""

    def answer(self, user, method, path, body):
        if path == "/api/user":
            return 200, {"githubLogin": user, "organizations": []}
        if method == "POST" and (project := re.fullmatch(r"/api/stacks/([^/]+/[^/]+)", path)):
            state = body.get("state") or _EMPTY
            self.stacks[f"{project[1]}/{body['stackName']}"] = {"state": state, "update": "", "locked": False}
            return 200, {}
        found = re.fullmatch(r"/api/stacks/([^/]+/[^/]+/[^/]+)/?(.*)", path)
        if found and found[1] in self.stacks:
            return self._answer_for_stack(found[1], method, found[2].split("/"), body)
        return _NOT_FOUND

    def _answer_for_stack(self, name, method, route, body):
        stack = self.stacks[name]
        match route:
            case [""]:
                names = dict(zip(("orgName", "projectName", "stackName"), name.split("/"), strict=True))
                return 200, names | {"activeUpdate": stack["update"], "tags": {}}
            case ["export"]:
                return 200, stack["state"]
            case ["encrypt"]:
                return 200, {"ciphertext": body["plaintext"]}
            case ["decrypt"]:
                return 200, {"plaintext": body["ciphertext"]}
            case ["batch-decrypt"]:
                return 200, {"plaintexts": {text: text for text in body["ciphertexts"] or ()}}
            case ["preview"]:
                return 200, {"updateID": "preview"}
            case ["update" | "refresh" | "destroy"]:
                if stack["locked"]:
                    return _conflict("Another update is currently in progress.")
                stack |= {"update": "update", "locked": True}
                return 200, {"updateID": "update"}
            case [_, "update" | "preview"] if method == "POST":
                return 200, {"version": 1, "token": "lease", "tokenExpiration": 2**32}
            case [_, _, "checkpoint"]:
                stack["state"] = {"version": body["version"], "deployment": body["deployment"]}
            case [_, _, "cancel"] if not stack["locked"]:
                return _conflict("The Update has already completed")
            case [_, "update", "cancel" | "complete"]:
                stack["locked"] = False
            case [_, _, "renew_lease"]:
                return 200, {"token": "lease", "tokenExpiration": 2**32}
            case _ if method == "GET":
                return _NOT_FOUND
        return 200, {}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        user, path = self.headers.get("Authorization", "").rpartition(" ")[2], self.path.partition("?")[0]
        status, answer = self.server.cloud.answer(user, self.command, path, json.loads(body or "{}"))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = _serve

    def log_message(self, *_):
        pass


@contextmanager
def pulumi_cloud():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.cloud = PulumiCloud()
        server.cloud.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.cloud
        finally:
            server.shutdown()
