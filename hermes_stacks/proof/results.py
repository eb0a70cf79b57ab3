"""What a proof found. These are the JSON output, so fields are only ever added."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Literal, get_args

from hermes_stacks.trees import Tree

Status = Literal["passed", "failed", "not checked"]
CRASHED = "the check itself broke down, with"  # begins the detail of a failure that is no finding


@dataclass(frozen=True)
class Result:
    id: str
    """`topic.name`, the same in every release."""
    sentence: str
    status: Status
    detail: str
    """What failed, why it was not checked, or a remark on a pass."""
    fix: str


@dataclass(frozen=True)
class Report:
    stack: str
    backend: str
    host: str
    checked_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    """ISO 8601, in UTC."""
    hermes_version: str = ""
    """Empty where the host has none."""
    checks: list[Result] = field(default_factory=list)
    exposures: list[str] = field(default_factory=list)
    """What this stack does not protect against."""
    warnings: list[str] = field(default_factory=list)
    error: str = ""
    """Why no check ran."""
    only: list[str] = field(default_factory=list)
    """The patterns that the checks were limited to."""
    model_endpoint: Tree = field(default_factory=dict)
    """For the generation's record. It is no part of the JSON output."""

    @property
    def public(self) -> Tree:
        return {key: value for key, value in asdict(self).items() if key != "model_endpoint"}

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.checks if result.status == "failed"]

    @property
    def ok(self) -> bool:
        return not (self.error or self.failures)

    @property
    def verdict(self) -> str:
        if not self.ok:
            return "not proven"
        whole = not self.only and all(result.status == "passed" for result in self.checks)
        return "proven" if whole else "partly checked"

    @property
    def tally(self) -> str:
        counts = Counter(result.status for result in self.checks)
        return (
            ", ".join(f"{counts[status]} {status}" for status in get_args(Status) if counts[status])
            or "no check ran"
        )
