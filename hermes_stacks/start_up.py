"""Tunes garbage collection for our own short-lived processes."""

import atexit
import gc


def collect_seldom() -> None:
    """Makes garbage collection rare, and skips it at exit.

    A short-lived process would spend up to a third of its time on it, among imports and again at exit.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
