"""`agent.screen`: Hermes's Bot Screen, which Hermes itself starts in the sandbox."""

from collections.abc import Iterator

from hermes_stacks.backends.base import Context
from hermes_stacks.errors import Problem

_SHARES_THE_HOST = "there its display would be within reach of the machine's other users"
_WHY_NOT = {"local": "it has no sandbox", "ssh": _SHARES_THE_HOST, "singularity": _SHARES_THE_HOST}


def problems(context: Context) -> Iterator[Problem]:
    stack, key = context.stack, "agent.screen"
    if not stack.agent.screen:
        return
    if not context.hermes.has("desktop_placement"):
        message = f"needs Hermes 0.22 or later, and this is {context.hermes.version}"
        yield Problem(key, message, "pin a later version in `install`, or remove it")
    if stack.backend != "docker":
        reason = _WHY_NOT.get(stack.backend, "Hermes cannot start a desktop there")
        yield Problem(
            key, f"{stack.backend} cannot have it: {reason}", "use the docker backend, or remove it"
        )
    elif not stack.image:
        yield Problem(key, "needs an image with a desktop", "add `image: {build: images/desktop}`")
    elif stack.persistent is False:
        yield Problem(key, "needs a sandbox that lasts, for `screen` to find it", "remove `persistent`")
