"""Starts the longest files first, by the seconds in durations.json. `--record-durations` rewrites that.

A file's tests stay on one worker, so a long file that started last would leave the others idle.
"""

import json
from collections import Counter
from pathlib import Path

RECORD = Path(__file__).with_suffix(".json")
_measured = Counter()


def pytest_addoption(parser):
    parser.addoption(
        "--record-durations", action="store_true", help="write each file's time to durations.json"
    )


def pytest_collection_modifyitems(items):
    seconds = json.loads(RECORD.read_text())
    items.sort(key=lambda item: -seconds.get(item.nodeid.partition("::")[0], 0))


def pytest_runtest_logreport(report):
    _measured[report.nodeid.partition("::")[0]] += report.duration


def pytest_terminal_summary(terminalreporter, config):
    longest = {name: round(seconds) for name, seconds in _measured.most_common() if seconds >= 20}
    for name, seconds in longest.items():
        terminalreporter.write_line(f"{seconds:5} s  {name}")
    if config.getoption("--record-durations"):
        RECORD.write_text(
            json.dumps(json.loads(RECORD.read_text()) | longest, indent=2, sort_keys=True) + "\n"
        )
