"""As much of Telegram's Bot API as Hermes needs, on loopback. Only the token in /run/bot-token is good.

POST /say queues a message from a user, and GET /sent lists what the bot has said.
"""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

BOT = {"id": 1, "is_bot": True, "first_name": "Bot", "username": "lab_bot"}
updates, sent = [], []


def message(user, text):
    chat = {"id": user, "type": "private"}
    return {"message_id": len(updates) + len(sent) + 1, "date": int(time.time()), "chat": chat, "text": text}


def result_of(method, given):
    if method == "getUpdates":
        time.sleep(0.3)
        return updates[max(0, int(given.get("offset", 0)) - 1) :]
    if method in ("sendMessage", "editMessageText"):
        sent.append([int(given["chat_id"]), given["text"]])
        return message(*sent[-1])
    webhook = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
    return {"getMe": BOT, "getWebhookInfo": webhook}.get(method, True)


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        self.answer(200, sent)

    def do_POST(self):
        given = dict(parse_qsl(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()))
        bot, _, method = self.path.rpartition("/")
        if method == "say":
            sender = {"id": int(given["user"]), "is_bot": False, "first_name": "User"}
            said = message(sender["id"], given["text"]) | {"from": sender}
            updates.append({"update_id": len(updates) + 1, "message": said})
            self.answer(200, {})
        elif bot != "/bot" + Path("/run/bot-token").read_text().strip():
            self.answer(401, {"ok": False, "error_code": 401, "description": "Unauthorized"})
        else:
            self.answer(200, {"ok": True, "result": result_of(method, given)})


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", 9001), Handler).serve_forever()
