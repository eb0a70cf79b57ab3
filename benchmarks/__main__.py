import sys
import tempfile
from pathlib import Path

from benchmarks import alerts, backups, broker, first_up, fleet, host, move, updates, wall

ROUNDS = 5

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    parts = {
        "host": lambda: host.measure(folder, ROUNDS),
        "first": lambda: first_up.measure(folder, 3),
        "updates": lambda: updates.measure(folder, 3),
        "wall": lambda: wall.measure(folder, ROUNDS),
        "broker": lambda: broker.measure(folder),
        "check": lambda: fleet.measure_check(folder, ROUNDS),
        "drift": lambda: fleet.measure_drift(folder),
        "status": lambda: fleet.measure_status(folder, ROUNDS),
        "backups": lambda: backups.measure(folder),
        "alerts": lambda: alerts.measure(folder),
        "move": lambda: move.measure(folder),
    }
    print("| Work | Medians | Ratio | Target | |\n|---|---|---|---|---|", flush=True)
    for part in sys.argv[1:] or parts:
        parts[part]()
