"""As much of Telegram's Bot API as Hermes needs. Only the token in /run/bot-token is good.

POST /say queues a message from a user, perhaps with a file, and GET /sent lists what the bot has sent.
GET /sent/N first waits a while for there to be more than N.
"""

import base64
import email.policy
import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

BOT = {"id": 1, "is_bot": True, "first_name": "Bot", "username": "lab_bot"}
updates, sent, uploads = [], [], []
confirmed = 0
news = threading.Condition()


def wait_until(holds, seconds):
    with news:
        news.wait_for(holds, seconds)


def message(user):
    chat = {"id": user, "type": "private"}
    return {"message_id": len(updates) + len(sent) + 1, "date": int(time.time()), "chat": chat}


def queue(said):
    sender = {"id": said["user"], "is_bot": False, "first_name": "User"}
    content = {"text": said["text"]}
    if said.get("name"):
        uploads.append(base64.b64decode(said["base64"]))
        file = {
            "file_id": str(len(uploads)),
            "file_unique_id": str(len(uploads)),
            "file_size": len(uploads[-1]),
        }
        content = {"caption": said["text"], "document": file | {"file_name": said["name"]}}
    elif said["text"].startswith("/"):
        content["entities"] = [{"type": "bot_command", "offset": 0, "length": len(said["text"].split()[0])}]
    updates.append(
        {"update_id": len(updates) + 1, "message": message(said["user"]) | content | {"from": sender}}
    )


def result_of(method, given):
    global confirmed
    if method == "getUpdates":
        confirmed = max(confirmed, int(given.get("offset", 0)) - 1)
        wait_until(lambda: updates[confirmed:], min(float(given.get("timeout", 0)), 2))
        return updates[confirmed:]
    if method == "getFile":
        return {
            "file_id": given["file_id"],
            "file_unique_id": given["file_id"],
            "file_path": given["file_id"],
        }
    if method in ("sendMessage", "editMessageText", "sendDocument", "sendPhoto"):
        # Without the escapes of Telegram's Markdown.
        text = (given.get("text", "") + given.get("reply_markup", "")).replace("\\", "")
        sent.append({"chat": int(given["chat_id"]), "text": text, **given.get("file", {})})
        return message(int(given["chat_id"])) | {"text": text}
    if method == "sendMediaGroup":
        return [result_of("sendPhoto", given)]
    webhook = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
    return {"getMe": BOT, "getWebhookInfo": webhook}.get(method, True)


def fields(kind, body):
    if not kind.startswith("multipart/"):
        return dict(parse_qsl(body.decode()))
    found = {}
    form = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body, policy=email.policy.HTTP)
    for part in form.iter_parts():
        content = part.get_payload(decode=True)
        if part.get_filename():
            found["file"] = {"name": part.get_filename(), "sha256": hashlib.sha256(content).hexdigest()}
        else:
            found[part.get_param("name", header="content-disposition")] = content.decode()
    return found


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        with news:
            news.notify_all()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_GET(self):
        number = self.path.rpartition("/")[2]
        if self.path.startswith("/sent/"):
            wait_until(lambda: sent[int(number) :], 5)
        self.answer(200, sent if self.path.startswith("/sent") else uploads[int(number) - 1])

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        bot, _, method = urlsplit(self.path).path.rpartition("/")  # it can be its own proxy
        if method == "say":
            self.answer(200, queue(json.loads(body)))
        elif bot != "/bot" + Path("/run/bot-token").read_text().strip():
            self.answer(401, {"ok": False, "error_code": 401, "description": "Unauthorized"})
        else:
            self.answer(
                200,
                {"ok": True, "result": result_of(method, fields(self.headers["Content-Type"] or "", body))},
            )

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("", 9001), Handler).serve_forever()
