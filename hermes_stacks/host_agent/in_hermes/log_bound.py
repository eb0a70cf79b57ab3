"""Bounds the logs that Hermes does not rotate, such as that of its MCP servers. Runs in Hermes's process."""

import contextlib
import os
import threading
import time
from pathlib import Path

LARGEST_LOG = 5 * 2**20
_ROTATED_BY_HERMES = ("agent.log", "errors.log", "gateway.log", "gui.log")
_SECONDS_APART = 600


def trim_logs(home: str) -> None:
    """Empties each oversized log that Hermes does not rotate, and moves its newest part to NAME.1.

    It is emptied in place, since its writer keeps it open.
    """
    for path in Path(home, "logs").glob("*.log"):
        with contextlib.suppress(OSError):
            if path.name not in _ROTATED_BY_HERMES and path.lstat().st_size > LARGEST_LOG:
                with path.open("r+b") as log:
                    log.seek(-LARGEST_LOG, os.SEEK_END)
                    newest = log.read().partition(b"\n")[2]
                    log.truncate(0)
                Path(f"{path}.1").write_bytes(newest)


def keep_logs_bounded(home: str) -> None:
    def again_and_again() -> None:
        while True:
            trim_logs(home)
            time.sleep(_SECONDS_APART)

    threading.Thread(target=again_and_again, daemon=True).start()
