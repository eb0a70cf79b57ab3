"""Checks that a host's Hermes has the names that its adapter uses, before an update depends on them."""

import inspect
import json
import re
from dataclasses import dataclass

from hermes_stacks.errors import StackError
from hermes_stacks.hermes.versions import NEWEST
from hermes_stacks.host_agent.in_hermes import adapters
from hermes_stacks.host_agent.system import hermes
from hermes_stacks.hosts.installation import installing_role, what_changed
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.planner import Plan

_OF_HERMES = re.compile(r"(agent|tools|gateway|cron|hermes_cli)\.")


@dataclass
class Contract:
    site: StackHost
    plan: Plan
    python: str
    """The host's own Python."""
    is_settled: bool = False

    def require(self) -> None:
        """Raises if the host's Hermes lacks a name that hermes-stacks needs.

        A Hermes that is absent, or whose Python gives no answer, is left to the proof.
        """
        from hermes_stacks.host_agent.in_hermes.startup import required_patches  # slow to import

        if self.is_settled:
            return
        with_plugin = self.plan.sandbox.plugin_is_ours
        # Of a method, only its class can be told without running Hermes. The proof sees to the rest.
        places = (place for each in required_patches(self.plan.patch_policy) for place in each.places)
        patched = tuple(re.sub(r"(:\w+)\.\w+", r"\1", place) for place in places if _OF_HERMES.match(place))
        # They are the planned version's. Another one is refused for being that.
        if_planned = f"{patched} if sys.argv[1] == {self.plan.context.hermes.version!r} else ()"
        ending = f"import json\nprint(json.dumps(missing(*sys.argv[1:], {with_plugin}, {if_planned})))"
        program = f"{inspect.getsource(adapters)}\n{ending}"
        found = self.site.call(hermes.answer_to, program, self.plan.hermes_command, self.site.account)
        answer = found.get("answer", "").strip().rpartition("\n")[2]
        if answer.startswith('["'):
            names = "".join(f"\n  {name}" for name in json.loads(answer))
            raise StackError(
                f"Hermes {found['version']} at {found['command']} lacks what hermes-stacks needs:{names}\n"
                f'Upgrade hermes-stacks, or pin another Hermes, such as `install: {{version: "{NEWEST}"}}`.'
            )
        self.is_settled = answer == "[]"

    def require_if_there(self) -> None:
        """Runs `require` before the roles are applied.

        A damaged Hermes that we installed is not refused, since the roles will repair it.
        """
        try:
            self.require()
        except StackError:
            if not ((role := installing_role(self.plan)) and what_changed(self.site, self.python, role)):
                raise
