"""Slack and Discord under their real names, on a lab host. It runs under Hermes's Python.

Both demand the tokens in /run/tokens.json. Each request, login and message of a bot is a line of
/run/platforms.log. A test speaks for the user on 127.0.0.1:9002, with POST /slack, /discord and /reconnect.
"""

import asyncio
import itertools
import json
import ssl
import time
import zlib
from pathlib import Path

from aiohttp import web

ADDRESS, RESUME_HOST = "203.0.113.10", "gateway-us-east1-b.discord.gg"
SLACK_USER, SLACK_BOT = "U0ADA", {"user_id": "U0BOT", "bot_id": "B0BOT", "user": "bot", "team_id": "T0ACME"}
DISCORD_USER = {"id": "1234", "username": "ada", "discriminator": "0", "avatar": None}
DISCORD_BOT = DISCORD_USER | {"id": "4321", "username": "bot", "bot": True}
APPLICATION = {"id": "4321", "name": "bot", "description": "", "icon": None, "flags": 0, "verify_key": ""}
APPLICATION |= {"bot_public": False, "bot_require_code_grant": False, "owner": DISCORD_USER}
DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 7, 10, 11

numbers = itertools.count(1)
senders = {}  # of each platform's latest connection that has logged in


def real(name):
    return json.loads(Path("/run/tokens.json").read_text())[name]


def record(call, what, token, **more):
    with open("/run/platforms.log", "a") as log:
        print(json.dumps({"host": call.url.host, "what": what, "token": token, **more}), file=log)


async def slack_api(call):
    method, has_json = call.match_info["method"], call.content_type == "application/json" and call.body_exists
    given = {**call.query, **(await call.json() if has_json else await call.post())}
    token = given.get("token") or call.headers.get("Authorization", "").removeprefix("Bearer ")
    record(call, method, token, text=given.get("text", ""))
    if token != real("SLACK_APP_TOKEN" if method == "apps.connections.open" else "SLACK_BOT_TOKEN"):
        return web.json_response({"ok": False, "error": "invalid_auth"})  # with a status of 200
    answers = {
        "auth.test": SLACK_BOT | {"team": "acme"},
        "apps.connections.open": {"url": "wss://wss-primary.slack.com/link/?ticket=42&app_id=A0BOT"},
        "users.info": {"user": {"id": SLACK_USER, "name": "ada", "profile": {}}},
        "conversations.info": {"channel": {"id": "D0ADA", "is_im": True}},
    }
    return web.json_response({"ok": True, **answers.get(method, {"ts": f"{time.time():.6f}"})})


async def slack_socket(call):
    record(call, "link", "")
    if call.query.get("ticket") != "42":
        raise web.HTTPUnauthorized
    await (line := web.WebSocketResponse()).prepare(call)
    await line.send_json({"type": "hello", "num_connections": 1})
    senders["slack"] = line.send_json
    async for message in line:
        record(call, "acknowledgement", "", text=message.data)
    return line


def discord_message(author, text):
    empty = {key: [] for key in ("attachments", "embeds", "mentions", "mention_roles")}
    flags = dict.fromkeys(("pinned", "mention_everyone", "tts"), False)
    since_2015 = int(time.time() * 1000) - 1420070400000
    head = {"id": str((since_2015 << 22) + next(numbers)), "channel_id": "77", "type": 0}
    return head | empty | flags | {"author": author, "content": text, "edited_timestamp": None}


def discord_answer(body, status=200):
    # discord.py takes a type with a charset for text.
    return web.Response(body=json.dumps(body).encode(), status=status, content_type="application/json")


async def discord_api(call):
    path, token = call.match_info["path"], call.headers.get("Authorization", "")
    given = await call.json() if call.content_type == "application/json" and call.body_exists else {}
    text = given.get("content", "") if isinstance(given, dict) else ""
    record(call, path, token.removeprefix("Bot "), text=text)
    if token != f"Bot {real('DISCORD_BOT_TOKEN')}":
        return discord_answer({"message": "401: Unauthorized", "code": 0}, 401)
    if text:
        return discord_answer(discord_message(DISCORD_BOT, text))
    if path.endswith("/commands"):
        made = {"id": str(next(numbers)), "application_id": APPLICATION["id"], "description": ""}
        return discord_answer(made | given if call.method == "POST" else [])
    answers = {
        "users/@me": DISCORD_BOT,
        "oauth2/applications/@me": APPLICATION,
        "channels/77": {"id": "77", "type": 1, "recipients": [DISCORD_USER]},
        "channels/77/messages": [],
    }
    if "/messages/" in path and call.method == "GET":
        return discord_answer(discord_message(DISCORD_USER, ""))
    return discord_answer(answers[path]) if path in answers else web.Response(status=204)


async def discord_gateway(call):
    await (line := web.WebSocketResponse()).prepare(call)
    stream = zlib.compressobj() if call.query.get("compress") == "zlib-stream" else None

    async def send(op, data=None, event=None):
        text = json.dumps({"op": op, "d": data, "t": event, "s": event and next(numbers)})
        if stream:
            await line.send_bytes(stream.compress(text.encode()) + stream.flush(zlib.Z_SYNC_FLUSH))
        else:
            await line.send_str(text)

    await send(HELLO, {"heartbeat_interval": 41250})
    async for message in line:
        op, data = (frame := message.json())["op"], frame["d"]
        if op == HEARTBEAT:
            await send(HEARTBEAT_ACK)
        if op not in (IDENTIFY, RESUME):
            continue
        if data["token"] != real("DISCORD_BOT_TOKEN"):
            await line.close(code=4004, message=b"Authentication failed.")
        else:
            ready = {"user": DISCORD_BOT, "guilds": [], "application": APPLICATION, "session_id": "42"}
            ready["resume_gateway_url"] = f"wss://{RESUME_HOST}"
            await send(DISPATCH, *((ready, "READY") if op == IDENTIFY else ({}, "RESUMED")))
            senders["discord"] = send
        record(call, "identify" if op == IDENTIFY else "resume", data["token"])
    return line


async def act(call):
    action, text = call.match_info["action"], await call.text()
    if action == "slack":
        event = {"type": "message", "channel": "D0ADA", "channel_type": "im", "user": SLACK_USER}
        event |= {"text": text, "ts": f"{time.time():.6f}"}
        payload = {"type": "event_callback", "team_id": SLACK_BOT["team_id"], "event": event}
        await senders["slack"]({"type": "events_api", "envelope_id": str(next(numbers)), "payload": payload})
    elif action == "discord":
        await senders["discord"](DISPATCH, discord_message(DISCORD_USER, text), "MESSAGE_CREATE")
    else:
        await senders["discord"](RECONNECT)
    return web.Response()


async def serve():
    public, control = web.Application(), web.Application()
    public.router.add_route("*", "/api/v10/{path:.*}", discord_api)
    public.router.add_route("*", "/api/{method}", slack_api)
    public.router.add_get("/link/", slack_socket)
    public.router.add_get("/", discord_gateway)
    control.router.add_post("/{action}", act)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("/srv/sites.crt", "/srv/sites.key")
    for app, host, port, context in ((public, ADDRESS, 443, tls), (control, "127.0.0.1", 9002, None)):
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, host, port, ssl_context=context).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())
