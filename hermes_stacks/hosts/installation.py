"""Whether a Hermes that we installed is still as we installed it."""

from hermes_stacks.assets import ROLES
from hermes_stacks.backends.base import Role
from hermes_stacks.hosts import connection
from hermes_stacks.hosts.site import Site
from hermes_stacks.plan.planner import Plan


def installing_role(plan: Plan) -> Role | None:
    return next((role for role in plan.roles if role.name in ("hermes_pypi", "hermes_source")), None)


def what_changed(site: Site, python: str, role: Role) -> str:
    """Empty while nothing has."""
    script = (ROLES / "hermes_contents/files/contents.py").read_text()
    command = [python, "-ISc", script, role.variables["prefix"], "shared" if site.account else "own", "check"]
    state = connection.run(site.host, site.as_admin(command)).stdout.strip().rpartition("\n")[2]
    return "" if state.startswith("as installed") else state or "not readable"
