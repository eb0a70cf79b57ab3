"""The broker's addon for mitmproxy.

mitmproxy lets a request through when a hook raises. So each request is given a refusal first, which only
its last step takes away, after it has put the key in.
"""

from __future__ import annotations

import json
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mitmproxy import connection, http

from hermes_stacks.host_agent.broker import budget, metering, records, refusal
from hermes_stacks.host_agent.broker.answers import KeyFilter
from hermes_stacks.host_agent.broker.keys import Keys
from hermes_stacks.host_agent.broker.ledger import Ledger, is_capped
from hermes_stacks.host_agent.broker.records import Route
from hermes_stacks.host_agent.broker.refusal import Refusal
from hermes_stacks.host_agent.system.crashes import cause_of

_LARGEST_BODY = 32 * 2**20  # of a request that is read here. Any other is streamed.
# By these, some servers take a request for another than the one that was judged here.
_OTHER_TARGETS = (
    *("X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"),
    *("X-Original-URL", "X-Rewrite-URL", "X-Forwarded-Host", "Forwarded"),
)
_FAULT = Refusal("fault", "The broker could not handle this request. `hermes-stacks logs` says why.")


class Settings:
    """The file that root hands over. It is read again as soon as it is replaced."""

    def __init__(self, path: Path) -> None:
        self._path, self._version = path, (0, 0)
        self._found: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        status = self._path.stat()
        if (version := (status.st_ino, status.st_mtime_ns)) != self._version:
            found = json.loads(self._path.read_bytes())
            self._found, self._version = (
                found | {"routes": [Route(**each) for each in found["routes"]]},
                version,
            )
        return self._found[name]


@dataclass
class _Exchange:
    """A request that is let through, or is still being read."""

    keys: Keys
    wire: str
    call: metering.ModelCall | None = None
    entry: int = 0
    """Its open call in the ledger."""
    reserved: float | None = None
    began: float = field(default_factory=time.time)


def _size_of(request: http.Request) -> float:
    is_chunked = "transfer-encoding" in request.headers
    return float("inf") if is_chunked else int(request.headers.get("content-length") or 0)


def _was_sent(flow: http.HTTPFlow, began: float) -> bool:
    server = flow.server_conn
    is_earlier = server.timestamp_end and server.timestamp_end < began
    return bool(server.timestamp_tcp_setup and not (server.error or is_earlier))


class Broker:
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._settings, self._ledger = settings, ledger
        self._admission = budget.Admission(ledger, lambda: settings["budget"])

    def _route(self, host: str, port: int) -> Route:
        if not (route := records.route_to(self._settings["routes"], host, port)):
            raise Refusal("host", "The broker does not serve that host.")
        return route

    def _keys(self, route: Route) -> Keys:
        return Keys(route, self._settings["keys"], self._settings["salt"])

    def _refuse(self, flow: http.HTTPFlow, why: Refusal) -> None:
        answer, exchange = refusal.as_error(why), flow.metadata.get("exchange")
        # Only an agent's turn offers tools. Hermes would take a reply to any other call for its summary.
        if exchange and exchange.call and exchange.call.request.get("tools") and answer.status == 403:
            answer = refusal.as_reply(why, exchange.wire, exchange.call.request)
        headers = {"Content-Type": answer.kind, records.REFUSED: why.reason}
        flow.response, flow.request.stream = http.Response.make(answer.status, answer.body, headers), False

    @contextmanager
    def _closed(self, flow: http.HTTPFlow) -> Iterator[None]:
        """Refuses the request unless the block comes to its end."""
        self._refuse(flow, _FAULT)
        try:
            yield
            flow.response = None
        except Exception as error:
            why = error if isinstance(error, Refusal) else _FAULT
            if why is _FAULT:  # not its text, which may quote a key
                print(f"A request failed in the broker: {cause_of(error)}", flush=True)
            self._refuse(flow, why)
            exchange = flow.metadata.pop("exchange", None)
            if flow.request.raw_content is None and _size_of(flow.request) > _LARGEST_BODY:
                flow.kill()  # or mitmproxy would read all of it into memory before it answers
            if exchange and exchange.entry:
                self._ledger.cancel(exchange.entry)
                self._admission.wake()
            route = records.route_to(self._settings["routes"], flow.request.host, flow.request.port)
            if flow.request.path != records.PROBE_PATH:
                self._ledger.count_request(route.host if route else "", why.reason)

    def http_connect(self, flow: http.HTTPFlow) -> None:
        with self._closed(flow):
            self._route(flow.request.host, flow.request.port)

    def server_connect(self, data: Any) -> None:
        """Lets mitmproxy connect to nothing but a route, whatever protocol it takes a client to speak."""
        data.server.error = "not a route"
        if records.route_to(self._settings["routes"], *data.server.address):
            data.server.error = None

    def _agreed_route(self, flow: http.HTTPFlow) -> Route:
        """Returns the route, if the tunnel's target, the TLS name and the Host header all name it."""
        request = flow.request
        route, host = self._route(request.host, request.port), request.host.lower()
        names = {request.headers.get("host", "").lower().removesuffix(f":{request.port}")}
        names |= {(flow.client_conn.sni or "").lower()} if route.tls and not route.listener else set()
        if names != {host} or (request.scheme == "https") != route.tls or not request.path.startswith("/"):
            raise Refusal("host", f"A request for {route.host} must name that host, and use its protocol.")
        request.authority = ""
        return route

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        with self._closed(flow):
            request, route = flow.request, self._agreed_route(flow)
            path, kind = request.path.partition("?")[0], request.headers.get("content-type", "")
            if request.method in ("TRACE", "TRACK"):
                raise Refusal("action", "The broker does not pass on a request for an echo.")
            for name in _OTHER_TARGETS:
                request.headers.pop(name, None)
            wire = metering.wire_of(request.method, path) if route.is_model else ""
            is_free = metering.is_free(request.method, path) and "upgrade" not in request.headers
            is_free &= request.method == "POST" or not _size_of(request)
            if is_capped(self._settings["budget"]) and route.is_model and not (wire or is_free):
                raise Refusal("unmetered", "A budget allows only chat, messages, responses and embeddings.")
            if is_capped(self._settings["budget"]) and wire and not metering.is_below(path, route.paths):
                raise Refusal("unmetered", "A budget allows calls only at the model's `base_url`.")
            exchange = flow.metadata["exchange"] = _Exchange(self._keys(route), wire)
            if wire or route.service or exchange.keys.reads_body(kind, path):
                if _size_of(request) > _LARGEST_BODY or "content-encoding" in request.headers:
                    raise Refusal("size", "The body must state its length, be plain and be under 32 MiB.")
            else:
                self._put_keys_in(flow, exchange)
                request.stream = True

    async def request(self, flow: http.HTTPFlow) -> None:
        if flow.response or flow.request.stream:
            return
        with self._closed(flow):
            request, exchange = flow.request, flow.metadata["exchange"]
            await self._open_call(flow, exchange)
            request.content = exchange.keys.body(request.headers.get("content-type", ""), request.raw_content)
            self._put_keys_in(flow, exchange)

    async def _open_call(self, flow: http.HTTPFlow, exchange: _Exchange) -> None:
        request, route, caps = flow.request, exchange.keys.route, self._settings["budget"]
        prices, name = caps.get("prices", {}), route.service
        if exchange.wire:
            url = f"https://{request.host}:{request.port}{request.path}".replace(":443/", "/", 1)
            call = exchange.call = metering.ModelCall(exchange.wire, url, request.raw_content, prices)
            name = call.model
            if is_capped(caps):
                call.require_metered()
                request.content = call.as_sent()
                exchange.reserved = call.most_cost()
        elif name in prices:
            exchange.reserved = prices[name]["request"]
        elif name and is_capped(caps):
            raise Refusal("unpriced", f"The service {name} has no price, so a budget cannot allow it.")
        else:
            return
        await self._admission.wait_for_room()
        if flow.client_conn.state is connection.ConnectionState.OPEN:  # or it gave up while it waited
            exchange.began = time.time()
            exchange.entry = self._ledger.open_call(route.host, name, exchange.reserved)
        else:
            flow.kill()

    def _put_keys_in(self, flow: http.HTTPFlow, exchange: _Exchange) -> None:
        request, keys = flow.request, exchange.keys
        fields = [(name, keys.header(name, value)) for name, value in request.headers.items(multi=True)]
        request.path = keys.target(request.path)
        request.headers = http.Headers((n.encode(), v.encode(errors="surrogateescape")) for n, v in fields)
        request.headers["Accept-Encoding"] = "identity"  # so that keys and usage can be seen in the answer
        if keys.route.keys and not keys.route.admits_others:
            request.headers.pop("Cookie", None)  # which is a login too

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if not (exchange := flow.metadata.get("exchange")):
            return
        try:
            self._filter_answer(flow.response, exchange)
        except Exception as error:
            flow.kill()
            print(f"An answer of {exchange.keys.route.host} was cut off: {cause_of(error)}", flush=True)

    def _filter_answer(self, response: http.Response, exchange: _Exchange) -> None:
        masked, call = KeyFilter(exchange.keys.sent), exchange.call
        response.data.reason = masked.whole(response.data.reason)
        response.headers.fields = tuple(
            (masked.whole(n), masked.whole(v)) for n, v in response.headers.fields
        )
        unzip, is_stream = None, "event-stream" in response.headers.get("content-type", "")
        if (encoding := response.headers.pop("content-encoding", "identity").lower()) != "identity":
            unzip = zlib.decompressobj({"gzip": 31, "deflate": 15}[encoding])
            response.headers.pop("content-length", None)

        def passed_on(chunk: bytes) -> list[bytes]:
            plain = unzip.decompress(chunk) if unzip else chunk
            if call:
                call.read(plain, is_stream=is_stream, is_last=not chunk)
            return list(filter(None, [masked.part(plain, is_last=not chunk)]))  # an empty chunk ends a body

        response.stream = passed_on

    def _close_call(self, flow: http.HTTPFlow) -> None:
        if not (exchange := flow.metadata.get("exchange")):
            return
        entry, exchange.entry = exchange.entry, 0
        may_have_run = exchange.keys.can_be_billed and _was_sent(flow, exchange.began)
        is_free = flow.response.status_code >= 300 if flow.response else not may_have_run
        try:
            if entry and is_free:
                self._ledger.cancel(entry)
            elif entry:
                call, reserved = exchange.call, exchange.reserved
                usage, cost, is_estimate = call.outcome(reserved) if call else ({}, reserved, False)
                self._ledger.settle(entry, usage, cost, is_estimate=is_estimate)
        except Exception as error:
            print(f"A call is counted with what was reserved for it: {cause_of(error)}", flush=True)
            self._ledger.settle(entry, {}, exchange.reserved, is_estimate=True)
        finally:
            self._admission.wake()
        self._ledger.count_request(exchange.keys.route.host, "allowed" if flow.response else "unanswered")

    def response(self, flow: http.HTTPFlow) -> None:
        flow.response.trailers = None
        self._close_call(flow)

    def error(self, flow: http.HTTPFlow) -> None:
        if exchange := flow.metadata.get("exchange"):
            said = flow.error.msg.encode(errors="replace")
            # mitmproxy quotes a malformed answer to the client.
            if KeyFilter(exchange.keys.sent).whole(said) != said and flow.killable:
                flow.kill()
            elif not flow.response and flow.client_conn.state is connection.ConnectionState.OPEN:
                print(f"{exchange.keys.route.host} did not answer: {flow.error.msg[:200]!r}", flush=True)
        self._close_call(flow)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        message = flow.websocket.messages.pop()  # or mitmproxy would keep every one
        message.dropped = True
        # The keys may have been replaced since the socket was opened.
        keys = self._keys(flow.metadata["exchange"].keys.route)
        try:
            if message.from_client:
                message.content = keys.message(message.content)
            else:
                message.content = KeyFilter(keys.sent).whole(message.content)
            message.dropped = False
        except Refusal as why:
            self._ledger.count_request(keys.route.host, why.reason)
