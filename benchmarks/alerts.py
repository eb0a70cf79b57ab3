"""How much of a core the alerts take from a host. The variable STACKS sets how many it watches."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from tests.lab import CONTROLLER_ADDRESS, sandbox_archive, start_host
from tests.support import Project, lab_values
from tests.support.agent import MODEL, start_fake_model
from tests.support.receivers import fake_receiver

_TARGET_PERCENT, _TARGET_STACKS = 5, 50
_CYCLE_SECONDS = 120  # in which each stack gets one plain look and one deep one
_UNITS = "'hermes-stacks.alerts.*'"
# In hundredths of a second. A process that has ended counts in its parent's figures.
_TIME_OF_ALL = (
    "cat /proc/[0-9]*/stat 2>&- | sed 's/.*) //' | awk '{n += $12 + $13 + $14 + $15} END {print n}'"
)


def _share(folder: Path, count: int, sandbox: dict[str, Any]) -> float:
    """Returns in percent of one core how much more the whole host works with the alerts than without."""
    with start_host(prepared=True) as host, fake_receiver(CONTROLLER_ADDRESS) as receiver:
        host.run("echo good-key > /run/model-key")
        start_fake_model(host)
        project = Project(folder / f"alerts-{sandbox['backend']}")
        values = lab_values(host, schema=2, gateway={"api": {"port": "auto"}}, **sandbox)
        values["model"] = MODEL | {"api_key": {"secret": "MODEL_KEY"}}
        values["alerts"] = {"notify": [{"secret": "URL"}], "heartbeat": {"secret": "PING"}}
        for number in range(count):
            project.stack(f"s{number:02}", values)
        place = receiver.place
        for name, value in {
            "MODEL_KEY": "good-key",
            "URL": f"json://{place}",
            "PING": f"http://{place}",
        }.items():
            project.cli("secret", "set", "*", name, stdin=value)
        project.cli("secret", "generate", "*")
        project.cli("up", "--all", "--yes")

        def busy() -> float:
            before = int(host.run(_TIME_OF_ALL).stdout)
            time.sleep(_CYCLE_SECONDS)
            return (int(host.run(_TIME_OF_ALL).stdout) - before) / _CYCLE_SECONDS

        time.sleep(30)  # until the last gateway has settled
        beats, watched = len(receiver.beats), busy()
        beats = len(receiver.beats) - beats
        host.run(f"systemctl stop {_UNITS}")
        unwatched = busy()
        print(f"{watched:.1f}% with the alerts, {unwatched:.1f}% without, {beats} beats", file=sys.stderr)
        assert beats >= 1.5 * count
        assert not receiver.alerts, receiver.alerts
        return watched - unwatched


def measure(folder: Path) -> None:
    count = int(os.environ.get("STACKS", _TARGET_STACKS))
    share = _share(folder, count, {"backend": "bubblewrap"})
    verdict = "MISSED" if share > _TARGET_PERCENT else "met" if count >= _TARGET_STACKS else "not shown"
    target = f"{_TARGET_PERCENT}% for {_TARGET_STACKS}"
    print(
        f"| Watching {count} stacks on bubblewrap | {share:.1f}% of a core | | {target} | {verdict} |",
        flush=True,
    )
    docker = {"backend": "docker", "image": {"archive": str(sandbox_archive())}, "limits": "unlimited"}
    print(f"| Watching 3 stacks on rootless Docker | {_share(folder, 3, docker):.1f}% of a core | | | |")
