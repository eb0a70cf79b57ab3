"""Asks a model's endpoint whether it accepts the key. It needs nothing of Hermes, so `status` can too."""

from __future__ import annotations

import json
import re
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

NO_KEY = "no-key-required"  # what Hermes sends to an endpoint that has none
WRONG_KEY = "hermes-stacks-control"
_OF_THE_BROKER = re.compile(r'"hermes_stacks_broker", "code": "(budget|unpriced)"')
_BAD_KEY = re.compile(r"api.?key|unauthori[sz]ed|authenticat|invalid.{0,8}token", re.IGNORECASE)
_BAD_MODEL = re.compile(
    r"model.{0,80}(not found|not exist)|(no such|unknown|not a valid) model", re.IGNORECASE
)
_NO_CREDIT = re.compile(r"credit balance|insufficient.{0,12}(quota|credit|balance|funds)", re.IGNORECASE)


def model_named(config: Mapping[str, Any]) -> str:
    """Reads the model's name from Hermes's settings, in any of its three spellings."""
    model = config.get("model")
    return str((model.get("default") or model.get("model") if isinstance(model, dict) else model) or "")


def opener_for(
    url: str, authorities: str | None, proxies: dict[str, str] | None = None
) -> urllib.request.OpenerDirector:
    """Builds a URL opener that follows no redirect, since that would take the key along."""
    import ssl

    opener = urllib.request.OpenerDirector()
    proxies = urllib.request.getproxies_environment() if proxies is None else proxies
    opener.add_handler(urllib.request.ProxyHandler(proxies))
    opener.add_handler(urllib.request.HTTPHandler())
    if url.startswith("https"):
        opener.add_handler(
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authorities))
        )
    return opener


def _request(endpoint: dict[str, Any], model: str, key: str, *, empty: bool) -> tuple[int, str]:
    url, mode = endpoint["base_url"].rstrip("/"), endpoint.get("api_mode")
    messages = [] if empty else [{"role": "user", "content": "Hi"}]
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    path, body = "/chat/completions", {"model": model, "messages": messages, "max_tokens": 1}
    if mode == "codex_responses":
        path, body = "/responses", {"model": model, "input": messages, "max_output_tokens": 16}
    elif mode == "anthropic_messages":
        url, path = url.removesuffix("/v1"), "/v1/messages"
        if key.startswith("sk-ant-api"):
            headers = {"x-api-key": key}
        elif key.startswith(("sk-ant-", "cc-")):  # a subscription's token
            headers["anthropic-beta"] = "claude-code-20250219,oauth-2025-04-20"
        else:
            headers["x-api-key"] = key
        headers["anthropic-version"] = "2023-06-01"
    headers |= {"Content-Type": "application/json", "User-Agent": "hermes-stacks"}
    headers |= endpoint.get("extra_headers") or {}
    request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
    with endpoint["opener"].open(request, timeout=20) as answer:
        return answer.status, answer.read(2000).decode(errors="replace")


def _verdict(status: int, text: str) -> str:
    if refused := _OF_THE_BROKER.search(text):
        return refused[1]
    if status == 402 or (status in (400, 403, 429) and _NO_CREDIT.search(text)):
        return "no credit"
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(text)):
        return "bad key"
    if status in (400, 404) and _BAD_MODEL.search(text):
        return "bad model"
    return {200: "accepted", 400: "invalid", 422: "invalid", 404: "bad address", 405: "bad address"}.get(
        status, "unknown"
    )


def _ask(endpoint: dict[str, Any], model: str) -> dict[str, str]:
    """Returns the endpoint's verdict on the key, at no cost if possible.

    A request without messages costs nothing. That it is turned down for its content shows the key to be good
    only if a wrong key is turned down as such. Otherwise it takes a request for one token.
    With `was_accepted`, the first request is enough: asked all day, the others cost money or look hostile.
    """
    key = str(endpoint.get("api_key") or "")
    status, text = _request(endpoint, model, key, empty=True)
    verdict = _verdict(status, text)
    if endpoint.get("was_accepted") and verdict in ("invalid", "accepted"):
        return {"verdict": "accepted", "reason": f"HTTP {status}"}
    if verdict == "invalid" and _verdict(*_request(endpoint, model, WRONG_KEY, empty=True)) == "bad key":
        verdict = "accepted"
    elif verdict in ("invalid", "accepted") or status == 500:  # some servers trip over the empty list
        status, text = _request(endpoint, model, key, empty=False)
        verdict = _verdict(status, text)
    return {"verdict": verdict, "reason": f"HTTP {status}"}


def context_length(endpoint: dict[str, Any], model: str) -> int | None:
    """Returns the context that a server of your own gives a call, if it tells, as llama.cpp and vLLM do."""
    url = endpoint["base_url"].rstrip("/")
    headers = {"Authorization": f"Bearer {endpoint.get('api_key')}", "User-Agent": "hermes-stacks"}
    opener = opener_for(url, endpoint.get("authorities"))

    def fetched(place: str) -> Any:
        with opener.open(urllib.request.Request(place, headers=headers), timeout=10) as answer:
            return json.loads(answer.read(2**22))

    with suppress(Exception):
        listed = fetched(f"{url}/models")["data"]
        (entry,) = [each for each in listed if each["id"] == model] or listed
        if entry.get("owned_by") == "llamacpp":
            return int(fetched(f"{url.removesuffix('/v1')}/props")["default_generation_settings"]["n_ctx"])
        return int(entry.get("max_model_len") or entry["context_length"])
    return None


def probe(endpoint: dict[str, Any], model: str) -> dict[str, str]:
    """Asks the endpoint whether it accepts the key, and returns a `verdict` and a `reason`.

    No text of an answer or an error is passed on, since it may quote the key.
    """
    try:
        opener = opener_for(endpoint["base_url"], endpoint.get("authorities"), endpoint.get("proxies"))
        return _ask({**endpoint, "opener": opener}, model)
    except Exception as error:
        return {"verdict": "unknown", "reason": type(getattr(error, "reason", error)).__name__}


def what_fails(answer: Mapping[str, str]) -> str:
    """Describes in words the failure in an answer of `probe`."""
    faults = {
        "no client": "the library with which Hermes calls a model is missing",
        "bad key": "the endpoint refuses the key",
        "no credit": "the key's account has no credit left",
        "budget": "the budget is used up",
        "unpriced": "the budget has no price for the model",
        "bad model": "the endpoint does not know the model",
        "bad address": "there is no such model at that address",
    }
    return f"{faults.get(answer['verdict'], 'the endpoint gave no usable answer')} ({answer['reason']})"
