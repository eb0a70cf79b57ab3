"""What the agents of a host have used."""

from datetime import date

from hermes_stacks.errors import StackError, printable
from hermes_stacks.host_agent.observe import usage
from hermes_stacks.operations.by_host import StacksOnHost
from hermes_stacks.trees import Tree


def usage_on(group: StacksOnHost, first: date, last: date) -> dict[str, list[Tree] | str]:
    """Returns each stack's usage rows, by day and model, or the reason why there are none."""
    try:
        answers = group.site.call(usage.take, group.project, group.policies, str(first), str(last))
    except StackError as error:
        return dict.fromkeys(group.contexts, str(error))
    found: dict[str, list[Tree] | str] = {}
    for name in group.contexts:
        answer = answers.get(name, {"error": group.not_up(name)})
        if "error" in answer:
            found[name] = printable(answer["error"])
        else:
            found[name] = [
                row | {key: printable(row[key]) for key in ("model", "source")} for row in answer["usage"]
            ]
    return found
