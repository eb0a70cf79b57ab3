"""Puts a route's keys in place of their stand-ins, and refuses any other key.

Only a key's own place in a request is changed. Elsewhere, a server might store it or send it on.
"""

from __future__ import annotations

import binascii
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlencode

from hermes_stacks.host_agent.broker.records import Route, stand_ins
from hermes_stacks.host_agent.broker.refusal import Refusal
from hermes_stacks.host_agent.observe.model_probe import NO_KEY, WRONG_KEY

_KEY_HEADER = re.compile(r"authorization|(.*-)?(api-?key|token|auth)", re.IGNORECASE)
_KEY_PARAMETER = re.compile(r"key|api[_-]?key|(access_|private_)?token", re.IGNORECASE)
_HARMLESS = re.compile(rf"(\w+ )?({NO_KEY}|{WRONG_KEY}|)|Bearer")
_BODY_FIELDS = {"tavily": "api_key", "slack": "token"}
_BOT_PATH = re.compile(r"(?P<above>.*?/(?P<file>file/)?bot)(?P<token>[^/]*)/(?P<rest>.*)")
# Each would take the bot from its owner, or give out another token.
_TELEGRAM_ACTIONS = re.compile(r"setwebhook|logout|close|.*token.*|.*[^a-z].*|", re.IGNORECASE)
_SLACK_ACTIONS = re.compile(r"/api/(oauth|openid|tooling|auth\.revoke|apps\.uninstall)", re.IGNORECASE)
_DISCORD_LOGINS = ("2", "6")  # the opcodes of Identify and Resume


class Keys:
    """One route's keys. `sent` collects the spellings of them that an answer might repeat."""

    def __init__(self, route: Route, keys: Mapping[str, str], salt: str) -> None:
        self.route, self.places = route, set(route.keys.values())
        self._real = {
            written: (key, place)
            for name, place in route.keys.items()
            for written, key in stand_ins(name, keys[name], salt).items()
        }
        # Not the other routes' keys: by what is held back of its answers, a host could spell one out.
        self.sent = {key for key, _ in self._real.values()}
        self.can_be_billed = not self._real or route.admits_others

    def _foreign(self) -> None:
        if self._real and not self.route.admits_others:
            raise Refusal("foreign key", f"Only the stack's own API key may be sent to {self.route.host}.")

    def _swapped(self, text: str, place: str = "") -> str | None:
        """Returns the text with its key, or None if it has no stand-in that belongs in this place."""
        for written, (key, own_place) in self._real.items():
            if written in text and (place == own_place or not (place or own_place == "telegram")):
                self.can_be_billed = True
                return text.replace(written, key, 1)
        return None

    def _exactly(self, text: object, place: str) -> object:
        if isinstance(text, str) and text.removeprefix("Bot ") in self._real:
            return self._swapped(text, place) or text
        self._foreign()
        return text

    def header(self, name: str, value: str) -> str:
        if not (_KEY_HEADER.fullmatch(name) or name.lower() in self.route.headers):
            return value
        if swapped := self._swapped(value):
            return swapped
        scheme, _, encoded = value.partition(" ")
        try:
            login = b64decode(encoded, validate=True).decode() if scheme.lower() == "basic" else ""
        except (binascii.Error, ValueError):
            login = ""
        if swapped := self._swapped(login):
            self.sent.add(encoded := b64encode(swapped.encode()).decode())
            return f"{scheme} {encoded}"
        if not _HARMLESS.fullmatch(value):
            self._foreign()
        return value

    def _fields(self, pairs: list[tuple[str, str]], place: str) -> str:
        own = _BODY_FIELDS[place]
        return urlencode([(key, self._exactly(text, place) if key == own else text) for key, text in pairs])

    def target(self, target: str) -> str:
        """Returns a request's path and query."""
        path, mark, query = target.partition("?")
        pairs, plain = parse_qsl(query, keep_blank_values=True), unquote(path)
        if "slack" in self.places and any(key == "token" for key, _ in pairs):
            query = self._fields(pairs, "slack")
        elif any(_KEY_PARAMETER.fullmatch(key) for key, _ in pairs):
            self._foreign()
        if self.places & {"slack", "telegram"} and re.search(r"/\.\.?(/|$)|//|\\", plain):
            raise Refusal("action", "That path is not plain.")
        if "slack" in self.places and _SLACK_ACTIONS.match(plain):
            raise Refusal("action", "The agent may not manage the app's tokens.")
        if "telegram" in self.places and "/bot" in plain:
            path = self._bot_path(path)
        return path + mark + query

    def _bot_path(self, path: str) -> str:
        parts = _BOT_PATH.fullmatch(path)
        if not parts or (not parts["file"] and _TELEGRAM_ACTIONS.fullmatch(parts["rest"])):
            raise Refusal("action", "The agent may not redirect the bot, end it or manage tokens.")
        return f"{parts['above']}{self._exactly(unquote(parts['token']), 'telegram')}/{parts['rest']}"

    def reads_body(self, kind: str, path: str) -> bool:
        """Tells whether a body may hold a key. An upload to Slack has none."""
        return "tavily" in self.places or ("slack" in self.places and path.startswith("/api/") and bool(kind))

    def body(self, kind: str, content: bytes) -> bytes:
        for place in self.places & _BODY_FIELDS.keys():
            field = _BODY_FIELDS[place]
            if "urlencoded" in kind.lower():
                return self._fields(parse_qsl(content.decode(), keep_blank_values=True), place).encode()
            if content.lstrip()[:1] == b"{" and field in (given := json.loads(content)):
                return json.dumps(given | {field: self._exactly(given[field], place)}).encode()
            if re.search(rb'(?i)name="?%s\b' % field.encode(), content) and "multipart" in kind.lower():
                self._foreign()
        return content

    def message(self, content: bytes) -> bytes:
        """Returns a client's WebSocket message. Discord takes its token in two kinds."""
        if "discord" not in self.places:
            return content
        given = json.loads(content)
        if str(given["op"]).partition(".")[0] in _DISCORD_LOGINS:
            given["d"]["token"] = self._exactly(given["d"]["token"], "discord")
        return json.dumps(given, separators=(",", ":")).encode()
