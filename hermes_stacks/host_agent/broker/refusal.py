"""The broker's own answers."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from hermes_stacks.host_agent.broker.records import Reason

# Not 402: on that, Hermes would leave the key unused for an hour, even after the budget was raised.
_STATUSES = {"foreign key": 401, "size": 413, "host": 421, "fault": 500}
_ID = "hermes-stacks"


class Refusal(Exception):
    def __init__(self, reason: Reason, sentence: str) -> None:
        super().__init__(sentence)
        self.reason = reason


class Answer(NamedTuple):
    status: int
    kind: str
    body: str


def as_error(refusal: Refusal) -> Answer:
    error = {"type": "hermes_stacks_broker", "code": refusal.reason, "message": str(refusal)}
    # Telegram's clients show the description.
    body = {"type": "error", "error": error, "ok": False, "description": str(refusal)}
    return Answer(_STATUSES.get(refusal.reason, 403), "application/json", json.dumps(body))


def _chat(text: str, model: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    said, choice = {"role": "assistant", "content": text}, {"index": 0, "finish_reason": "stop"}
    head = {"id": _ID, "created": 0, "model": model}
    chunk = head | {"object": "chat.completion.chunk", "choices": [{**choice, "delta": said}]}
    return head | {"object": "chat.completion", "choices": [{**choice, "message": said}]}, [chunk]


def _messages(text: str, model: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    usage, ending = {"input_tokens": 0, "output_tokens": 0}, {"stop_reason": "end_turn"}
    empty = {"id": _ID, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}
    return {**empty, **ending, "content": [{"type": "text", "text": text}]}, [
        {"type": "message_start", "message": empty},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(text: str, model: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    part, at = {"type": "output_text", "text": text, "annotations": []}, {"output_index": 0}
    item = {"id": f"msg_{_ID}", "type": "message", "role": "assistant", "status": "completed"}
    head, within = {"id": _ID, "object": "response", "model": model}, {**at, "content_index": 0}
    whole = {**head, "status": "completed", "output": [done := {**item, "content": [part]}]}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", **at, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **within, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **within, "item_id": item["id"], "delta": text},
        {"type": "response.output_item.done", **at, "item": done},
        {"type": "response.completed", "response": whole},
    ]


def as_reply(refusal: Refusal, wire: str, request: dict[str, Any]) -> Answer:
    """Returns the refusal as if the model had said it, which ends a turn and reaches the chat unchanged.

    Of an error, Hermes would tell the chat only that the provider failed, and try each fallback.
    """
    speak = {"chat": _chat, "messages": _messages, "responses": _responses}[wire]
    whole, events = speak(str(refusal), str(request.get("model")))
    if not request.get("stream"):
        return Answer(200, "application/json", json.dumps(whole))
    if wire == "chat":
        return Answer(200, "text/event-stream", f"data: {json.dumps(events[0])}\n\ndata: [DONE]\n\n")
    lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Answer(200, "text/event-stream", "".join(lines))
