"""What an administrator does with `chattr`, which a bare host lacks."""

import inspect
import re
from contextlib import contextmanager

from hermes_stacks.host_agent.update import seals

_NAMES = ("config.yaml", ".env", "plugins")


def _set(host, stack, names, immutable):
    source = re.sub("from hermes_stacks.*", "", inspect.getsource(seals))
    source += f"for name in {names!r}: _set(Path({stack.home!r}, name), immutable={immutable})"
    host.run("python3 -", stdin=source)


@contextmanager
def unsealed(host, stack, *names):
    _set(host, stack, names or _NAMES, False)
    try:
        yield
    finally:
        _set(host, stack, names or _NAMES, True)


def by_hand(host, stack, command, **options):
    """Root changes sealed files of the home, and seals them again."""
    with unsealed(host, stack):
        return host.run(command, **options)
