"""What is said after an update that failed: why, and which generation is in force."""

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.observation import Observation
from hermes_stacks.proof.results import Report

UNKNOWN = "It is not known which generation is in force. The host goes back by itself; `history` shows it."
_OLD_SETTINGS = "so its secrets and allowlists are still in force, not those of the stack file"


def paused_notice(name: str) -> str:
    return (
        f"{name} is paused, so it answers nobody and runs no jobs. To end that: hermes-stacks resume {name}"
    )


class NotProven(StackError):
    def __init__(self, report: Report) -> None:
        lines = [f"{result.id}: {result.detail}\n    fix: {result.fix}" for result in report.failures]
        heading = f"The sandbox of {report.stack} is NOT proven."
        super().__init__("\n".join(filter(None, [heading, report.error, *lines])))


def what_is_amiss(now: Observation, *, has_gateway: bool) -> str:
    """Says why the current generation is not in force. Returns "" while it is."""
    if now.stamp != "missing":
        is_down = has_gateway and now.gateway != "active" and not now.paused
        return "Its gateway is not running." if is_down else ""
    if has_gateway:
        return "The gateway is stopped, and stays so until a proof passes."
    return "No generation is in force until a proof passes." if now.generation else ""


def _standing(now: Observation, *, has_gateway: bool, was_stopped: bool) -> str:
    name = f"Generation {now.generation.number}" if now.generation else "What was there before"
    if now.gateway == "active":
        return f"{name} {'runs again' if was_stopped else 'still runs'}, {_OLD_SETTINGS}."
    in_place = f"{name} is still in place, {_OLD_SETTINGS}." if now.stamp != "missing" else ""
    return f"{in_place} {what_is_amiss(now, has_gateway=has_gateway)}".strip()


def after_failure(
    failure: StackError,
    obstacles: list[str],
    now: Observation,
    again: Report | None,
    *,
    has_gateway: bool,
    was_stopped: bool,
) -> StackError:
    """Returns the error for a failed update: its cause, and how the stack now stands.

    `again` is a new proof of the generation that the stack went back to.
    """
    lines = [str(failure), *(f"Going back failed too. {obstacle}" for obstacle in obstacles)]
    lines.append(_standing(now, has_gateway=has_gateway, was_stopped=was_stopped))
    if again and not again.ok:
        failed = ", ".join(result.id for result in again.failures) or again.error
        lines.append(f"The earlier generation is NOT proven on this host any more either: {failed}.")
    return StackError("\n".join(filter(None, lines)))
