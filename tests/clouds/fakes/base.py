"""What the three fakes share: credentials for each case, a record of requests, and bad weather."""

import secrets
import threading
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

# `rotated` is a second good credential for the same scope; `neighbour` is good for a different scope.
CASES = ("valid", "rotated", "neighbour", "expiring", "expired", "under_scoped", "invalid")
_LIFETIMES = {"rotated": timedelta(days=365), "expiring": timedelta(days=3), "expired": timedelta(days=-1)}


@dataclass(frozen=True)
class Request:
    name: str  # "GET /path", or the RPC's name
    case: str  # whose credential it carried
    writes: bool
    arguments: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict, repr=False)


class Fake:
    """A context manager. Once it has exited, its address refuses connections.

    environment        the variables that point the product at it
    credentials(case)  the .env entries for one of CASES; `tokens` is what must never be printed
    requests, writes   all that it received, and the part that would change something
    throttle(), fail() spoil the next requests
    expire(case)       ends a credential that has worked so far
    reachable          set it to False to cut every request off
    page_size          how many items a listing returns at most
    sandboxes          what add_sandbox() planted, by id; `live_sandboxes` is the ids still billed

    Every refusal echoes the token, so that a client that quotes the provider is caught.
    """

    backend: str
    token_prefix: str

    def __init__(self):
        self.tokens = {case: self.token_prefix + secrets.token_hex(32) for case in CASES}
        self.requests = []
        self.reachable = True
        self.page_size = 2
        self.sandboxes = {}
        self._started = datetime.now(UTC).replace(microsecond=0)
        self._last_created = self._started
        self._mishaps = []
        self._lifetimes = dict(_LIFETIMES)
        self._lock = threading.RLock()
        self._cleanup = ExitStack()

    def __enter__(self):
        with ExitStack() as cleanup:
            self._start(cleanup)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def writes(self):
        return [request for request in self.requests if request.writes]

    def snapshot(self):
        """Returns a function that brings back all that it has on record now."""
        saved = deepcopy({k: v for k, v in vars(self).items() if isinstance(v, int | list | set | dict)})
        return lambda: vars(self).update(deepcopy(saved))

    def expiry(self, case):
        return self._started + self._lifetimes[case] if case in self._lifetimes else None

    def expire(self, case):
        self._lifetimes[case] = _LIFETIMES["expired"]

    def throttle(self, times=1, wait=1):
        self._mishaps += [("throttled", wait)] * times

    def fail(self, times=1):
        self._mishaps += [("failing", None)] * times

    def _receive(self, request):
        """Record a request, and say what goes wrong with it and how long the client should wait."""
        with self._lock:
            self.requests.append(request)
            if not self.reachable:
                return "unreachable", None
            if self._mishaps:
                return self._mishaps.pop(0)
        has_expired = self._lifetimes.get(request.case) == _LIFETIMES["expired"]
        return ("refused" if request.case == "invalid" or has_expired else None), None

    def _case_of(self, token):
        return next((case for case, known in self.tokens.items() if known == token), "invalid")

    def _creation_time(self, age):
        """Distinct to the millisecond, because two of the providers page by time."""
        with self._lock:
            self._last_created = max(datetime.now(UTC), self._last_created + timedelta(milliseconds=2))
            return self._last_created - age
