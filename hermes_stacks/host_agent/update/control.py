"""Restarts, pauses and resumes a stack. Each waits for an update that is under way."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from hermes_stacks.host_agent.move import marks
from hermes_stacks.host_agent.observe.gateway_state import GatewayState
from hermes_stacks.host_agent.protocol import GATEWAY, PAUSED, PlanRecord, Refused, gateway_unit
from hermes_stacks.host_agent.system import files, locks
from hermes_stacks.host_agent.update import claims, generations, running, services, transaction


@contextlib.contextmanager
def _settled(policy: str) -> Iterator[tuple[str, PlanRecord]]:
    """Takes the update lock and undoes any unfinished update. Yields the home and the current plan."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost connection must not leave it half done
    with locks.locked(Path(policy, locks.UPDATE)):
        transaction.roll_back(policy)
        marks.refuse_if_held(policy)
        plan = generations.current_plan(policy)
        if not plan.has_service(GATEWAY):
            raise Refused(f"it has no proven gateway. Run `hermes-stacks up {Path(policy).name}`.")
        yield claims.record_at(policy)["paths"]["home"], plan.whole()


def _require_stamp(policy: str) -> None:
    if running.stamp_state(policy) != "current":
        raise Refused(
            "its files are not those of the last proof, so the gateway would not start. Nothing was "
            f"changed. Run `hermes-stacks up {Path(policy).name}`."
        )


def restart(policy: str) -> dict[str, dict[str, str]]:
    """Restarts the gateway and returns its platforms. As in an update, the gateways of a host take turns."""
    with _settled(policy) as (home, plan), locks.locked(Path(policy).parent / ".switch.lock"):
        if running.is_paused(policy):
            raise Refused(f"it is paused. To start it, run `hermes-stacks resume {Path(policy).name}`.")
        _require_stamp(policy)
        running.wait_until_idle(policy, home, plan.ports)
        running.stop_gateway(policy)
        running.start_gateway(policy, home)
        return GatewayState(home, running.main_pid(policy)).platforms


def require_pausable(policy: str) -> None:
    if f"/{PAUSED}\n" not in (files.read_text(Path("/etc/systemd/system", gateway_unit(policy))) or ""):
        raise Refused(f"its unit would start at the next boot. Run `hermes-stacks up {Path(policy).name}`.")


def stop_agent(policy: str, plan: PlanRecord) -> None:
    """Stops the gateway, the other services that a pause stops, and what runs in the sandbox."""
    running.stop_gateway(policy)
    services.stop(service for service in plan.service_records if service.pauses)
    stop = plan.sandbox.get("stop")
    if stop and (reason := running.entered(policy, claims.record_at(policy)["account"], stop)[1]):
        raise Refused(f"the gateway is stopped, but its sandbox could not be stopped: {reason}")


def start_agent(policy: str, plan: PlanRecord, platforms: Sequence[str] | None = None) -> None:
    """Starts what `stop_agent` stopped, unless the stack is paused. A running gateway is left alone."""
    services.start(policy, (service for service in plan.service_records if service.pauses))
    if running.gateway_state(policy) != "active":
        running.start_gateway(policy, claims.record_at(policy)["paths"]["home"], platforms)


def pause(policy: str) -> None:
    with _settled(policy) as (home, plan):
        require_pausable(policy)
        running.wait_until_idle(policy, home, plan.ports)
        files.write_together({Path(policy, PAUSED): ("", 0o644)})
        stop_agent(policy, plan)


def resume(policy: str) -> dict[str, dict[str, str]]:
    """Starts a paused stack again, and returns the gateway's platforms."""
    with _settled(policy) as (home, plan):
        _require_stamp(policy)
        Path(policy, PAUSED).unlink(missing_ok=True)
        files.sync(Path(policy))
        start_agent(policy, plan)
        return GatewayState(home, running.main_pid(policy)).platforms
