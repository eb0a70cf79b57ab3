"""What Vercel tells about sandboxes and snapshots, and whose they are."""

from pydantic import AwareDatetime

from hermes_stacks.clouds.interface import Evidence
from hermes_stacks.clouds.ownership import OLDER_THAN_STACK, Verdict, by_scope, predates_stack, recorded_ids
from hermes_stacks.clouds.rest import Answer

SNAPSHOT_STORE = "vercel_sandbox_snapshots.json"


class Project(Answer):
    id: str


class _Token(Answer):
    expires_at: AwareDatetime | None = None


class CurrentToken(Answer):
    token: _Token


class Sandbox(Answer):
    id: str
    status: str
    created_at: AwareDatetime
    source_snapshot_id: str | None = None

    @property
    def is_billed(self) -> bool:
        return self.status not in {"stopping", "stopped", "failed", "aborted"}


class Snapshot(Answer):
    id: str
    status: str
    created_at: AwareDatetime
    source_sandbox_id: str
    size_bytes: int

    @property
    def is_billed(self) -> bool:
        return self.status not in {"deleted", "failed"}

    @property
    def description(self) -> str:
        return f"{self.size_bytes / 2**20:.0f} MiB, made {self.created_at:%Y-%m-%d}"


class _Pagination(Answer):
    next: int | None = None

    @property
    def next_until(self) -> int | None:
        """The `until` that fetches the next page, or None after the last.

        `until` is inclusive, and `next` is the time of the last item that was returned.
        """
        return None if self.next is None else max(self.next - 1, 0)


class SandboxPage(Answer):
    sandboxes: list[Sandbox]
    pagination: _Pagination


class SnapshotPage(Answer):
    snapshots: list[Snapshot]
    pagination: _Pagination


def judge(evidence: Evidence, sandboxes: list[Sandbox], snapshots: list[Snapshot]) -> dict[str, Verdict]:
    """Decides for each sandbox and snapshot whether it is this stack's, and returns the verdicts by id.

    Hermes records only its latest snapshot, but each one names the sandbox it was taken of, and that names
    the snapshot it was restored from. So ancestors are ours, back to the stack's own beginning; anything
    earlier came with a copied home. Descendants are not: anyone in the project may start from a snapshot.
    """
    things: list[Sandbox | Snapshot] = [*sandboxes, *snapshots]
    verdicts = {thing.id: by_scope(evidence, thing.created_at, "project") for thing in things}
    restored_from = {box.id: box.source_snapshot_id for box in sandboxes}
    by_id = {snap.id: snap for snap in snapshots}
    recorded = [by_id[id_] for id_ in recorded_ids(evidence, SNAPSHOT_STORE) if id_ in by_id]

    def parent(snap: Snapshot) -> Snapshot | None:
        return by_id.get(restored_from.get(snap.source_sandbox_id) or "")

    for latest in recorded if evidence.since else ():
        snap, ancestor = latest, parent(latest)
        while ancestor and ancestor.created_at < snap.created_at:
            if predates_stack(evidence, ancestor.created_at):
                break
            verdicts[ancestor.id] = Verdict(True, f"this stack's snapshot {latest.id} descends from it")
            snap, ancestor = ancestor, parent(ancestor)
    for latest in recorded:
        is_inherited = predates_stack(evidence, latest.created_at)
        verdicts[latest.id] = (
            OLDER_THAN_STACK if is_inherited else Verdict(True, f"{SNAPSHOT_STORE} names it")
        )
    return verdicts
