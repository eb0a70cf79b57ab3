"""Times rivals in turn, so that a busy moment hits them alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def medians(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, run in rivals.items():
            started = time.perf_counter()
            run()
            seconds[name].append(time.perf_counter() - started)
    return {name: median(times) for name, times in seconds.items()}


def report(work: str, ours: float, theirs: float, target: float) -> None:
    verdict = "met" if ours / theirs <= target else "MISSED"
    print(
        f"| {work} | {ours:.2f} s / {theirs:.2f} s | {ours / theirs:.2f} | {target:g} | {verdict} |",
        flush=True,
    )
