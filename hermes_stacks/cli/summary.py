"""What `up` says of the stacks that it brought up."""

from collections import defaultdict
from collections.abc import Sequence
from textwrap import indent

from hermes_stacks.backends.base import Context
from hermes_stacks.cli import advice, terminal
from hermes_stacks.cli.fleet import Outcome
from hermes_stacks.project.project import Project
from hermes_stacks.proof.results import Result


def was_proven(outcome: Outcome) -> bool:
    """Returns whether this run proved the stack, and not an earlier one."""
    return any(change["resource"].startswith("Generation ") for change in outcome.details["changes"])


def _tally(outcome: Outcome, unchecked: list[Result]) -> str:
    total = len(outcome.details["checks"])
    passed = f"{total - len(unchecked)} of {total} checks" if unchecked else f"All {total} checks"
    if was_proven(outcome):
        return f"{passed} passed"
    return f"{passed} passed on {terminal.moment(outcome.details['proven_at'])}; `verify` runs them again"


def show_summary(outcome: Outcome, project: Project, context: Context) -> None:
    name, details, stack = outcome.stack, outcome.details, context.stack
    unchecked = [Result(**check) for check in details["checks"] if check["status"] != "passed"]
    standing = f"generation {details['generation']}, {outcome.summary}"
    print(f"{name} is up on {stack.host} ({standing}). {_tally(outcome, unchecked)}.\n")
    rows = [
        *([["Hermes", stack.install.release]] if stack.install else []),
        ["Backend", stack.backend],
        ["Workspace", details["workspace"]],
        ["Hermes home", details["home"]],
    ]
    for listener, port in (details.get("ports") or {}).items():
        domain = stack.listeners[listener].domain
        rows.append(
            [f"gateway.{listener}", f"127.0.0.1:{int(port)}" + (f", https://{domain}" if domain else "")]
        )
    if stack.dashboard:
        domain = stack.dashboard.domain
        command = terminal.pasteable(f"hermes-stacks dashboard {name}")
        rows.append(["Dashboard", f"https://{domain}" if domain else command])
    terminal.print_table(["", ""], rows)
    if unchecked:
        print()
        terminal.print_checks(unchecked)
    terminal.print_list("Not covered:", details["exposures"])
    lacks_hermes = any(check.detail.startswith("Hermes is not installed") for check in unchecked)
    steps = [advice.adding_hermes(project, context)] if lacks_hermes else []
    steps += [] if stack.model or "model" in stack.settings else [advice.adding_a_model(project, name)]
    steps.append(f"To talk to the agent, run:\n  hermes-stacks chat {name}")
    print("\nNext:")
    for number, step in enumerate(steps, 1):
        print(f"  {number}. {indent(terminal.pasteable(step), '     ').lstrip()}")


def show_exposures(outcomes: Sequence[Outcome]) -> None:
    """Prints what several stacks do not cover, each sentence once, under the stacks that share it."""
    stacks_of, sentences_of = defaultdict(list), defaultdict(list)
    for outcome in outcomes:
        for sentence in dict.fromkeys(outcome.details.get("exposures", ())):
            stacks_of[sentence].append(outcome.stack)
    for sentence, stacks in stacks_of.items():
        sentences_of[tuple(stacks)].append(sentence)
    for names in sorted(sentences_of, key=lambda names: (-len(names), names)):
        whom = f"all {len(names)} stacks" if len(names) == len(outcomes) else ", ".join(names)
        terminal.print_list(f"Not covered, for {whom}:", sentences_of[names])
