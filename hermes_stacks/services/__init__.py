"""What each service makes of a stack. A service is a package here, with a `SERVICE`. No I/O."""

import pkgutil
from functools import cache
from importlib import import_module

from hermes_stacks.services.base import ServicePlanner


@cache
def planners() -> list[ServicePlanner]:
    """Finds every service. The gateway's roles come first, and then the others' by name."""
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.ispkg]
    ordered = sorted(names, key=lambda name: (name != "gateway", name))
    return [import_module(f"{__name__}.{name}").SERVICE for name in ordered]
