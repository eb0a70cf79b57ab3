"""An OpenAI-style model on loopback, which repeats what it is told.

Told `RUN x`, it calls the terminal tool and repeats what came back. Told `FAIL`, it refuses the request.
If there is a file /run/model-key, it demands that key.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

KEY = Path("/run/model-key")


def reply_to(request):
    last = request["messages"][-1]
    text = str(last["content"])
    if last["role"] == "user" and text.startswith("RUN ") and request.get("tools"):
        function = {"name": "terminal", "arguments": json.dumps({"command": text.removeprefix("RUN ")})}
        return {
            "tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]
        }, "tool_calls"
    return {"content": f"RESULT {text}"}, "stop"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self.send_error(404)
        if KEY.exists() and self.headers["Authorization"] != f"Bearer {KEY.read_text().strip()}":
            return self.send_error(401)
        if not request["messages"]:
            return self.send_error(400)
        if request["messages"][-1]["content"] == "FAIL":
            return self.send_error(401)
        message, reason = reply_to(request)
        streams = request.get("stream")
        choice = {
            "index": 0,
            "finish_reason": reason,
            "delta" if streams else "message": {"role": "assistant", **message},
        }
        body = json.dumps(
            {"id": "1", "object": "chat.completion", "created": 0, "model": "fake", "choices": [choice]}
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streams else body).encode())
        return None


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 9000), Handler).serve_forever()
