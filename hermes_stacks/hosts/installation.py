"""Which Hermes a host has, and whether one that we installed is still as we installed it."""

from pydantic import TypeAdapter

from hermes_stacks.assets import ROLES
from hermes_stacks.backends.base import Role
from hermes_stacks.host_agent.system import hermes
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.answers import Release, answer_of
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan


def located_hermes(site: StackHost, command: str) -> dict[str, str]:
    """Finds Hermes on the host, and returns its `command`, `python`, `version` and `source`.

    The result is empty if there is none.
    """
    with answer_of(site.host):
        found = site.call(hermes.locate, command, site.account)
        TypeAdapter(Release).validate_python(found.get("version", ""))
        return found


def installing_role(plan: Plan) -> Role | None:
    return next((role for role in plan.roles if role.name in ("hermes_pypi", "hermes_source")), None)


def what_changed(site: StackHost, python: str, role: Role) -> str:
    """Says how Hermes's files differ from what the role installed. Returns "" if they do not."""
    script = (ROLES / "hermes_contents/files/contents.py").read_text()
    command = [python, "-ISc", script, role.variables["prefix"], "shared" if site.account else "own", "check"]
    state = connection.run(site.host, site.as_admin(command)).stdout.strip().rpartition("\n")[2]
    return "" if state.startswith("as installed") else state or "not readable"
