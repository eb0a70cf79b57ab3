"""An OpenAI-style model on loopback, which repeats what it is told.

Told `RUN x`, it calls the terminal tool and repeats what came back, and `CALL tool {...}` does so with any
tool. UPLOAD in either stands for the path of the file that came with the message. Told `SAY x`, it says just
that, and told `FAIL`, it refuses the request. If there is a file /run/model-key, it demands a key from it.
The last request of a chat that offered tools is in /run/model-request. Told `PLAY x`, it makes the calls in
/run/play.json whose tool is offered, and then writes the request that has their results to /run/played-x.
"""

import json
import re
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Hermes puts notes of its own around what the user said.
ORDER = r"(?ms)^(RUN|CALL|SAY) (.*?)(?=\n\n\[|\Z)"
OF_A_JOB = "You are running as a scheduled cron job"  # which may start at any moment of a test
KEY = Path("/run/model-key")


def calling(calls):
    made = [
        {"index": index, "id": f"call_{uuid.uuid4().hex}", "type": "function"}
        | {"function": {"name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(calls)
    ]
    return {"tool_calls": made}, "tool_calls"


def play(request, name):
    if request["messages"][-1]["role"] != "user":
        Path(f"/run/played-{name}").write_text(json.dumps(request))
        return {"content": f"RESULT played {name}"}, "stop"
    offered = {tool["function"]["name"] for tool in request["tools"]}
    calls = json.loads(Path("/run/play.json").read_text())
    return calling([(tool, json.dumps(arguments)) for tool, arguments in calls if tool in offered])


def first_said(request):
    return next((each["content"] for each in request["messages"] if each["role"] == "user"), "")


def reply_to(request):
    last = request["messages"][-1]
    text = str(last["content"])
    asked = next((str(each["content"]) for each in request["messages"][::-1] if each["role"] == "user"), "")
    if request.get("tools") and (name := re.search(r"(?m)^PLAY (\w+)", asked)):
        return play(request, name[1])
    order = last["role"] == "user" and request.get("tools") and re.search(ORDER, text)
    if order and order[1] == "SAY":
        return {"content": order[2]}, "stop"
    if order:
        upload = re.search(r"/\S+/cache/documents/\S+\w", text)
        words = order[2].replace("UPLOAD", upload[0] if upload else "UPLOAD")
        name, arguments = (
            ("terminal", json.dumps({"command": words})) if order[1] == "RUN" else words.split(" ", 1)
        )
        return calling([(name, arguments)])
    return {"content": f"RESULT {text}"}, "stop"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/v1/models" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"data": [{"id": "fake"}, {"id": "other"}]}).encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/chat/completions":
            return self.send_error(404)
        if (
            KEY.exists()
            and self.headers["Authorization"].removeprefix("Bearer ") not in KEY.read_text().split()
        ):
            return self.send_error(401)
        if not request["messages"]:
            return self.send_error(400)
        if request["messages"][-1]["content"] == "FAIL":
            return self.send_error(401)
        if request.get("tools") and OF_A_JOB not in str(first_said(request)):
            (draft := Path(f"/run/request-{uuid.uuid4().hex}")).write_text(json.dumps(request))
            draft.replace("/run/model-request")
        message, reason = reply_to(request)
        streams = request.get("stream")
        choice = {
            "index": 0,
            "finish_reason": reason,
            "delta" if streams else "message": {"role": "assistant", **message},
        }
        body = json.dumps(
            {"id": "1", "object": "chat.completion", "created": 0, "model": "fake", "choices": [choice]}
            | {"usage": {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}}
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if streams else body).encode())
        return None


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 9000), Handler).serve_forever()
