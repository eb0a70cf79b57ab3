"""Model providers and other sites under their real names, on a lab host. It runs under Hermes's Python.

Each host demands its key from /run/keys.json. Every request is a line of /run/providers.log. The models say
what fake_model.py does, in all three formats, and each call uses 1,000 tokens in (200 cached) and 100 out.
A request's `user` can ask for a `slow` stream, a `gzip` answer, or one that is `silent` on its usage.
"""

import asyncio
import base64
import json
import ssl
from pathlib import Path

from aiohttp import ClientSession, web
from fake_model import reply_to

CHAT_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 200},
}
OPENROUTER_COST = 0.0123
COMMIT = "42" * 20


def as_plain_chat(request):
    def plain(message):
        blocks = (
            message["content"] if isinstance(message["content"], list) else [{"text": message["content"]}]
        )
        text = "\n".join(str(block.get("text") or block.get("content")) for block in blocks)
        return {"role": "tool" if "tool_use_id" in blocks[0] else message["role"], "content": text}

    return request | {"messages": list(map(plain, request["messages"]))}


def chat(request, host):
    message, reason = reply_to(as_plain_chat(request))
    usage = CHAT_USAGE | ({"cost": OPENROUTER_COST} if host == "openrouter.ai" else {})
    head, said = {"id": "1", "created": 0, "model": request["model"]}, {"role": "assistant", **message}
    choice = {"index": 0, "finish_reason": reason}
    is_asked = host == "openrouter.ai" or (request.get("stream_options") or {}).get("include_usage")
    events = [head | {"choices": [choice | {"delta": said}]}]
    events += [head | {"choices": [], "usage": usage}] if is_asked and request.get("user") != "silent" else []
    return head | {"choices": [choice | {"message": said}], "usage": usage}, [*events, "[DONE]"]


def messages(request, _):
    said, _ = reply_to(as_plain_chat(request))
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": said.get("content")}
    whole = {"type": "text", "text": said.get("content")}
    for call in said.get("tool_calls", ()):
        block = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call["function"]["arguments"]}
        whole = block | {"input": json.loads(call["function"]["arguments"])}
    usage = {"input_tokens": 800, "cache_read_input_tokens": 200, "output_tokens": 1}
    head = {"id": "1", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    ending = {"stop_reason": "tool_use" if "tool_calls" in said else "end_turn"}
    return head | ending | {"content": [whole], "usage": usage | {"output_tokens": 100}}, [
        {"type": "message_start", "message": head | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    ]


def responses(request, _):
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 200}, "output_tokens": 100}
    whole = {"id": "1", "model": request["model"], "status": "completed", "output": [], "usage": usage}
    return whole, [
        {"type": "response.created", "response": whole | {"usage": None}},
        {"type": "response.completed", "response": whole},
    ]


async def model(call, speak):
    request = await call.json()
    if not (request.get("messages") or request.get("input")):
        return web.json_response({"error": {"message": "messages are required"}}, status=400)
    whole, events = speak(request, call.url.host)
    if not request.get("stream"):
        return web.json_response(whole)
    answer = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    if request.get("user") == "gzip":  # though it was not asked for
        answer.enable_compression(web.ContentCoding.gzip)
    await answer.prepare(call)
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        await answer.write(f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode())
        await asyncio.sleep(1 if request.get("user") == "slow" else 0)
    return answer


async def echo(call):
    """Repeats the request in its headers and, a few bytes at a time, in its body."""
    text = json.dumps({"headers": dict(call.headers), "body": await call.text()})
    answer = web.StreamResponse(headers={"X-Echo": call.headers["Authorization"]})
    await answer.prepare(call)
    for at in range(0, len(text), 7):
        await answer.write(text[at : at + 7].encode())
        await asyncio.sleep(0.001)
    return answer


async def download(call):
    answer = web.StreamResponse()
    answer.content_length = (mebibytes := int(call.query["mebibytes"])) * 2**20
    await answer.prepare(call)
    for _ in range(mebibytes):
        await answer.write(bytes(2**20))
    return answer


async def upload(call):
    return web.Response(text=str(sum([len(chunk) async for chunk in call.content.iter_any()])))


async def socket(call):
    await (line := web.WebSocketResponse()).prepare(call)
    await line.send_str(call.headers["Authorization"])
    async for message in line:
        await line.send_bytes(message.data)
    return line


async def telegram(call):
    kind = {"Content-Type": call.headers.get("Content-Type", "text/plain")}
    async with ClientSession() as session:
        url = f"http://127.0.0.1:9001{call.path_qs}"
        answer = await session.request(call.method, url, data=await call.read(), headers=kind)
        return web.Response(status=answer.status, body=await answer.read())


async def given_key(call):
    if call.url.host == "api.tavily.com":
        return (await call.json()).get("api_key")
    scheme, _, key = call.headers.get("Authorization", "").partition(" ")
    return (
        base64.b64decode(key).decode().partition(":")[2]
        if scheme == "Basic"
        else call.headers.get("x-api-key", key)
    )


async def handle(call):
    host, name = call.url.host, call.path.rpartition("/")[2]
    key = await given_key(call)
    with open("/run/providers.log", "a") as log:
        print(json.dumps({"host": call.host, "path": call.path_qs, "key": key}), file=log)
    if host == "api.telegram.org":
        return await telegram(call)
    if name == "models":
        return web.json_response({"data": []})
    if key not in json.loads(Path("/run/keys.json").read_text()).get(host, ()):
        return web.Response(
            status=401, text="Invalid API key", headers={"WWW-Authenticate": 'Basic realm="r"'}
        )
    if speak := {"completions": chat, "messages": messages, "responses": responses}.get(name):
        return await model(call, speak)
    if own := {"echo": echo, "download": download, "upload": upload, "socket": socket}.get(name):
        return await own(call)
    found = {"results": [{"title": "found-42", "url": "https://a.test", "content": "found"}]}
    texts = {"search": json.dumps(found), "refs": f"{COMMIT}\trefs/heads/main\n", "user": "user-42"}
    return web.Response(text=texts.get(name, ""), status=200 if name in texts else 404)


if __name__ == "__main__":
    app, tls = web.Application(client_max_size=2**26), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    app.router.add_route("*", "/{path:.*}", handle)
    tls.load_cert_chain("/srv/sites.crt", "/srv/sites.key")
    web.run_app(app, host="203.0.113.10", port=443, ssl_context=tls, access_log=None)
