"""Use a fake through Vercel's own SDK, and print what was seen."""

import json
import os
import sys
from importlib.metadata import version

from vercel._internal.sandbox.core import SyncSandboxOpsClient
from vercel._internal.sandbox.errors import APIError
from vercel.sandbox import Sandbox, Snapshot

url = os.environ["HERMES_STACKS_VERCEL_API_URL"]
assert url.startswith("http://127.0.0.1:")
assert os.environ["VERCEL_TELEMETRY_DISABLED"] == "1"
# This version has no setting for its address.
assert "host" in SyncSandboxOpsClient.__init__.__kwdefaults__
SyncSandboxOpsClient.__init__.__kwdefaults__["host"] = url
given = json.load(sys.stdin)


def failure(credentials):
    os.environ.update(credentials)
    try:
        next(Sandbox.list(limit=1))
    except APIError as error:
        return [type(error).__name__, getattr(error, "retry_after", None)]
    return None


throttled = failure({})
sandboxes, snapshots = list(Sandbox.list()), list(Snapshot.list())
for sandbox in sandboxes:
    if sandbox.status == "running":
        Sandbox.get(sandbox_id=sandbox.id).stop()
for snapshot in snapshots:
    Snapshot.get(snapshot_id=snapshot.id).delete()
restored_from = {sandbox.id: sandbox.source_snapshot_id for sandbox in sandboxes}
seen = {
    "version": version("vercel"),
    "sandboxes": sorted(sandbox.id for sandbox in sandboxes),
    "parents": {snapshot.id: restored_from[snapshot.source_sandbox_id] for snapshot in snapshots},
    "throttled": throttled,
    **{case: failure(given[case]) for case in ("invalid", "expired", "under_scoped")},
}
print(json.dumps(seen))
