"""How a broker stands, for `status` and the checks."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.broker import ledger, records
from hermes_stacks.host_agent.protocol import Finding
from hermes_stacks.host_agent.system import files


def faults(policy: str, budget: Any) -> list[Finding]:
    """Compares a running broker with its plan's budget, and looks for its ledger."""
    if not (running := files.read_json(Path(records.run_folder(policy), records.SETTINGS))):
        return []  # it is stopped, which is reported as for any service
    has_budget = running["budget"] == budget
    has_ledger = Path(records.state_folder(policy), ledger.FILE).exists()
    found = [] if has_budget else [Finding("broker_differs", "the broker", ["budget"])]
    return found + ([] if has_ledger else [Finding("ledger_gone", "the broker's ledger")])
