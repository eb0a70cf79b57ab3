"""On loopback: Firecrawl, and an MCP server over HTTP that demands a key."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-03-26",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "docs", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "page", "description": "A page.", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "page-42"}]},
}


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode() if body else b"")

    def do_GET(self):
        self.answer(405)

    do_HEAD = do_GET

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path.endswith("/search"):
            self.answer(
                200, {"success": True, "data": {"web": [{"url": "https://a.test", "title": "found-42"}]}}
            )
        elif self.path.endswith("/scrape"):
            self.answer(
                200,
                {"success": True, "data": {"markdown": "read-42", "metadata": {"sourceURL": request["url"]}}},
            )
        elif self.headers["Authorization"] != "Bearer crm-SeCrEt":
            self.answer(401)
        elif "id" in request:
            self.answer(
                200, {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}
            )
        else:
            self.answer(202)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 9002), Handler).serve_forever()
