"""Retries and polling with a bounded backoff, for calls to a provider."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from hermes_stacks.clouds.errors import TransientError

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """Limits on each request. Times are in seconds."""

    attempts: int = 4
    timeout: float = 15
    first_pause: float = 0.5
    total_pause: float = 30
    sleep: Callable[[float], None] = time.sleep

    def pauses(self) -> Iterator[float]:
        return (self.first_pause * 2**retry for retry in range(self.attempts - 1))


def with_retries(request: Callable[[], T], options: Options) -> T:
    """Calls `request`, and retries it with backoff after a transient error.

    Never retries sooner than the provider asked: if that is too long, it gives up at once.
    """
    remaining = options.total_pause
    for backoff in options.pauses():
        try:
            return request()
        except TransientError as error:
            pause = max(backoff, error.wait or 0)
            if pause > remaining:
                raise
        remaining -= pause
        options.sleep(pause)
    return request()


def eventually(condition: Callable[[], bool], options: Options) -> bool:
    for pause in options.pauses():
        if condition():
            return True
        options.sleep(pause)
    return condition()
