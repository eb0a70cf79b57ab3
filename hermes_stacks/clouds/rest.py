"""JSON over HTTP with a bearer token, for Daytona and Vercel."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TypeVar

import httpx
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from hermes_stacks.clouds.errors import CloudError, SetupError, ThrottledError, UnreachableError
from hermes_stacks.clouds.retries import Options, with_retries
from hermes_stacks.clouds.settings import is_loopback


class Answer(BaseModel):
    """The fields that we need of a provider's answer; the rest is ignored."""

    model_config = ConfigDict(alias_generator=to_camel)


A = TypeVar("A", bound=BaseModel)
Cursor = TypeVar("Cursor")
Item = TypeVar("Item")

_tls_context = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class RestApi:
    provider: str
    url: httpx.URL
    token: str = field(repr=False)
    options: Options

    def request(self, method: str, path: str, query: Mapping[str, str | int | None]) -> httpx.Response:
        """Sends a request and returns the response.

        Throttling and server failures are retried, then raised. Any other answer is returned.
        """
        params = {name: value for name, value in query.items() if value is not None}
        return with_retries(lambda: self._request_once(method, path, params), self.options)

    def parse(self, response: httpx.Response, shape: type[A]) -> A:
        if response.is_success:
            with suppress(ValidationError):
                return shape.model_validate_json(response.content)
        raise self.unexpected(response)

    def unexpected(self, response: httpx.Response) -> CloudError:
        return CloudError(
            f"{self.provider} at {self.url.host} gave an unexpected answer (HTTP {response.status_code}); "
            "check the address and the account's standing, then look for a newer hermes-stacks."
        )

    def pages(self, fetch: Callable[[Cursor | None], tuple[list[Item], Cursor | None]]) -> Iterator[Item]:
        cursor: Cursor | None = None
        visited = set()
        while cursor not in visited:
            visited.add(cursor)
            items, cursor = fetch(cursor)
            yield from items
            if cursor is None:
                return
        raise CloudError(f"{self.provider} repeats a page, so its list is incomplete; try again later.")

    def _request_once(self, method: str, path: str, params: Mapping[str, str | int]) -> httpx.Response:
        try:
            with self._connect() as client:
                response = client.request(method, path, params=params)
        except httpx.RequestError as error:
            cause = "TLS certificate not trusted" if "CERTIFICATE_VERIFY" in str(error) else None
            raise UnreachableError.at(self.provider, self.url.host, cause or type(error).__name__) from None
        status, wait = response.status_code, requested_wait(response.headers)
        if status == httpx.codes.TOO_MANY_REQUESTS:
            raise ThrottledError.by(self.provider, wait or _until_rate_limit_resets(response.headers))
        if response.is_server_error or status == httpx.codes.REQUEST_TIMEOUT:
            raise UnreachableError.at(self.provider, self.url.host, f"HTTP {status}", wait)
        return response

    def _connect(self) -> httpx.Client:
        try:
            return httpx.Client(
                base_url=self.url,
                headers={"Authorization": f"Bearer {self.token}", "User-Agent": "hermes-stacks"},
                timeout=self.options.timeout,
                verify=_tls_context(),
                # A proxy would carry a loopback request, token and all, off this machine in the clear.
                trust_env=not is_loopback(self.url),
            )
        except (ImportError, ValueError, OSError, httpx.InvalidURL):
            raise SetupError(
                f"Cannot connect to {self.provider} with these settings; "
                "check HTTPS_PROXY, ALL_PROXY (SOCKS needs httpx[socks]) and SSL_CERT_FILE."
            ) from None


def requested_wait(headers: httpx.Headers) -> float | None:
    """Returns the longest pause in seconds that the `Retry-After` headers ask for, or None.

    Daytona also sends `Retry-After-<limiter>`, one for each limit that was hit.
    """
    waits = [_seconds(value) for name, value in headers.multi_items() if name.startswith("retry-after")]
    return max((wait for wait in waits if 0 <= wait < math.inf), default=None)


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return math.nan


def _until_rate_limit_resets(headers: httpx.Headers) -> float | None:
    """Returns the seconds until the rate limit resets, or None.

    Vercel may name only the moment, in seconds since the epoch.
    """
    wait = _seconds(headers.get("x-ratelimit-reset", "")) - time.time()
    return wait if 0 <= wait < math.inf else None
