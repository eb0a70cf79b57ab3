"""Takes back an update or a restore that a power cut left unfinished. The gateway's unit runs this first."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import locks
from hermes_stacks.host_agent.update import transaction


def main() -> None:
    policy = Path(sys.argv[0]).absolute().parents[1]
    os.umask(0o022)
    try:
        with locks.locked(policy / locks.UPDATE, wait=False) as is_abandoned:
            if is_abandoned:
                transaction.roll_back(str(policy), in_unit=True)
    except (Refused, OSError) as error:  # the stamp still decides whether the gateway starts
        print(f"hermes-stacks: {error}", file=sys.stderr)
