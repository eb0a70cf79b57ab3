"""For our own short-lived processes."""

import atexit
import gc


def collect_seldom() -> None:
    """Up to a third of their time would go to collecting garbage among imports, and again at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
