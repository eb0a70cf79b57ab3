"""A git server and a few sites, on the ports 80 and 443 of the address that is its argument.

git.example.test is git's own HTTP backend, for the token in /run/git-token. Any other host is its folder in
/srv/www, and answers a POST with the form's fields.
"""

import base64
import os
import ssl
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(SimpleHTTPRequestHandler):
    def body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = b""
        while size := int(self.rfile.readline(), 16):
            content += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return content

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def git(self):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        body, (path, _, query) = self.body(), self.path.partition("?")
        if login.partition(":")[2] != Path("/run/git-token").read_text().strip():
            return self.answer(401, {"WWW-Authenticate": 'Basic realm="git"'})
        variables = {
            "PATH": os.defpath,
            "GIT_PROJECT_ROOT": "/srv/git",
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REMOTE_USER": "a",
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        said = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, user="git", capture_output=True
        )
        head, _, content = said.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers, content)

    def do_GET(self):
        self.directory = f"/srv/www/{self.headers['Host']}"
        return self.git() if self.headers["Host"].startswith("git.") else super().do_GET()

    def do_POST(self):
        if self.headers["Host"].startswith("git."):
            return self.git()
        return self.answer(200, {"Content-Type": "text/html"}, b"<h1>Ordered " + self.body() + b"</h1>")


if __name__ == "__main__":
    plain, secure = (ThreadingHTTPServer((sys.argv[1], port), Handler) for port in (80, 443))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/srv/work.crt", "/srv/work.key")
    secure.socket = context.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=plain.serve_forever).start()
    secure.serve_forever()
