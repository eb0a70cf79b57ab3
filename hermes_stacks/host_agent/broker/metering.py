"""Reads what a model call asks for, and what its answer says that it used."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

from hermes_stacks.host_agent.broker.prices import Price, Usage
from hermes_stacks.host_agent.broker.refusal import Refusal

_WIRES = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    "/embeddings": "embeddings",
}
# The provider and flavor under which genai-prices reads each format.
_EXTRACTORS = {
    "chat": ("openrouter", "chat"),
    "responses": ("openai", "responses"),
    "messages": ("anthropic", "default"),
    "embeddings": ("openai", "embeddings"),
}
_FREE_POSTS = ("/count_tokens", "/api/show")  # Anthropic's, and Ollama's description of a model
_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
_LONGEST_OUTPUT = 128_000  # tokens, for a call that sets no limit
_LARGEST_EVENT = 16 * 2**20
# With these, a call costs what neither its size nor its counts of tokens show.
_UNMETERED = (
    *("background", "models", "preset", "plugins", "web_search_options", "search_parameters", "mcp_servers"),
    *("container", "speed", "previous_response_id", "conversation", "prompt", "audio", "best_of"),
)
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


def wire_of(method: str, path: str) -> str:
    """Names the format of a model call. Returns "" for any other request."""
    is_call = method == "POST" and re.fullmatch(r"(/[\w-][\w.@:-]*)+", path, re.ASCII)
    return next((wire for ending, wire in _WIRES.items() if is_call and path.endswith(ending)), "")


def is_free(method: str, path: str) -> bool:
    return method in ("GET", "HEAD") or (bool(re.fullmatch(r"[\w/-]+", path)) and path.endswith(_FREE_POSTS))


def models_in(url: str) -> list[str]:
    """Lists the models that a URL names, as a deployment or in its query."""
    parts = urlsplit(url)
    path = re.sub(f"({'|'.join(_WIRES)}|/)$", "", parts.path)
    names = re.findall(r"(?i)/(?:deployments|engines)/(.+)", path) + parse_qs(parts.query).get("model", [])
    return list(dict.fromkeys(names))


def is_below(path: str, bases: Sequence[str]) -> bool:
    """Tells whether a call's path adds nothing to a `base_url` by which a server could choose a model."""

    def stem(path: str) -> str:
        usual = f"(/openai)?(/v1)?(/(deployments|engines)/.+)?(/v1)?({'|'.join(_WIRES)}|/)?$"
        return re.sub(usual, "", path, count=1)

    return not bases or stem(path) in ("", *map(stem, bases))


def _count(value: object) -> int:
    return value if isinstance(value, int) and 0 < value < 2**40 else 0


class ModelCall:
    def __init__(self, wire: str, url: str, content: bytes, prices: Mapping[str, Any]) -> None:
        self.wire, self.size, self._caches = wire, len(content), b"cache_" in content
        self.request: dict[str, Any] = {}
        with suppress(ValueError, TypeError):
            self.request = {**json.loads(content)}
        self._named = models_in(url)
        if self._named:
            self.request["model"] = self._named[0]  # a server may go by either, so under a budget they agree
        self.model = str(self.request.get("model"))[:200]
        self.price = Price.find(self.model, url, prices)
        self._trusts_figure = url.startswith("https://openrouter.ai/") or not (self.price and self.price.own)
        self._reported: dict[str, Any] = {}
        self._unread, self._received, self._events = bytearray(), 0, 0
        self._is_whole = self._is_error = False

    def require_metered(self) -> None:
        """Refuses a call whose cost cannot be bounded."""
        request = self.request
        if len(self._named) > 1:
            raise Refusal("unpriced", "A budget cannot allow an address that names more than one model.")
        if not self.price:
            raise Refusal("unpriced", f"The model {self.model!r} has no price, so a budget cannot allow it.")
        # Some servers ignore the case of a field's name.
        asked = [key for key, value in request.items() if key != key.lower() or (key in _UNMETERED and value)]
        asked += ["service_tier"] * (request.get("service_tier") not in (None, "auto", "default", "flex"))
        kinds = (tool.get("type") or "function" for tool in request.get("tools") or ())
        asked += [kind for kind in kinds if kind not in ("function", "custom")]
        if asked:
            raise Refusal("unmetered", f"A budget cannot allow {str(asked[0])[:50]!r}, which is not metered.")

    def as_sent(self) -> bytes:
        """Returns the request as it was read here, and has a stream end with its usage."""
        if self.wire == "chat" and self.request.get("stream"):
            self.request["stream_options"] = {"include_usage": True}
        return json.dumps(self.request).encode()

    def most_cost(self) -> float:
        """Returns the most that the call can cost. A token is at least a byte long."""
        assert self.price
        limits = [
            _count(self.request[key]) or _LONGEST_OUTPUT for key in _OUTPUT_LIMITS if key in self.request
        ]
        made = max(limits, default=_LONGEST_OUTPUT) * (_count(self.request.get("n")) or 1)
        return self.price.at_most(self.size, made * (self.wire != "embeddings"), caches=self._caches)

    def _read_event(self, text: bytes) -> None:
        self._events += 1
        self._is_whole |= text.strip() == b"[DONE]"
        with suppress(ValueError, AttributeError, TypeError):
            event = json.loads(text)
            self._is_whole |= event.get("type") in _LAST_EVENTS
            self._is_error = bool(event.get("error")) and self._events == 1
            for holder in (event, event.get("message"), event.get("response")):
                usage = holder.get("usage") if isinstance(holder, dict) else None
                # Anthropic's counts are cumulative, and a later event may leave some out.
                self._reported |= {key: value for key, value in (usage or {}).items() if value is not None}

    def read(self, chunk: bytes, *, is_stream: bool, is_last: bool) -> None:
        self._received += len(chunk)
        self._unread += chunk
        if is_stream and (is_last or b"\n" in chunk):
            *lines, self._unread = (self._unread + b"\n" * is_last).split(b"\n")
            for line in (line for line in lines if line.startswith(b"data:")):
                self._read_event(bytes(line[5:]))
        elif is_last:
            self._read_event(bytes(self._unread))
        if len(self._unread) > _LARGEST_EVENT:
            self._unread = bytearray()
        self._is_whole |= is_last and not is_stream

    def _usage(self) -> Usage | None:
        import genai_prices  # slow to load

        provider, flavor = _EXTRACTORS[self.wire]
        with suppress(ValueError):
            found = genai_prices.extract_usage(
                {"usage": self._reported}, provider_id=provider, api_flavor=flavor
            )
            return dict(vars(found.usage))
        return None

    def _cost(self, usage: Usage) -> float | None:
        figure = self._reported.get("cost")
        if isinstance(figure, (int, float)) and figure >= 0 and self._trusts_figure:
            # With a key of your own at OpenRouter, its figure is only the fee.
            details = self._reported.get("is_byok") and self._reported.get("cost_details")
            return float(figure + ((details or {}).get("upstream_inference_cost") or 0))
        return self.price.of(usage) if self.price else None

    def outcome(self, reserved: float | None) -> tuple[Usage, float | None, bool]:
        """Returns the usage, the cost, and whether they are estimates.

        Under a budget, a call that does not say what it used costs what was reserved for it.
        """
        usage = self._usage()
        if self._is_error and not usage:
            return {}, 0.0, False
        if usage and self._is_whole:
            with suppress(ValueError):  # as for more cached tokens than tokens
                return usage, self._cost(usage), False
        made = self._events if self._events > 1 else self._received // 4
        guess = {"input_tokens": self.size // 4, "output_tokens": made}
        return guess, self._cost(guess) if reserved is None else reserved, True
