"""Brings a stack up on a second host without the engine, so that the state keeps the first."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from hermes_stacks.errors import InvalidStack
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.operations.update.run import Updated, update
from hermes_stacks.plan.planner import make_plan, problems
from hermes_stacks.project.loading import StackFile, with_digests
from hermes_stacks.project.state import Deployment
from hermes_stacks.resources import inputs
from hermes_stacks.resources.claim import claimed
from hermes_stacks.spec.layout import with_home
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class Standby:
    file: StackFile
    """With the new host."""
    site: StackHost
    state: Deployment
    """Of the stack on its old host."""

    def claim(self) -> Tree:
        wanted = inputs.claim_inputs(make_plan(with_digests(self.file.context)), self.site.owner)
        whose = {key: value for key, value in self.state.claims[0].items() if key in ("urn", "organization")}
        return claimed(wanted | whose, self.site.described(), for_a_move=True)

    def bring_up(
        self, claim: Tree, secrets: dict[str, str], image_id: str, progress: Callable[[str], None]
    ) -> Updated:
        """Prepares and proves the host. Its image must have `image_id`, unless that is empty."""
        pushed = next((each.get("pushed_image") for each in self.state.resources("Generation")), None)
        context = replace(inputs.with_claim(with_digests(self.file.context), claim), pushed_image=pushed)
        if refused := problems(context):
            raise InvalidStack(refused)
        given = inputs.generation_inputs(make_plan(context), self.site.owner, self.file.values)
        state = with_home(given, claim["machine"]["home"]) | {"secrets": secrets, "machine": claim["machine"]}
        return update(self.site, replace(inputs.desired_state(state), proven_image=image_id), progress)
