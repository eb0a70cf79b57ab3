"""Which keys of a stack are enforced. One that nobody names is refused, so a new key starts closed."""

from collections.abc import Collection, Iterator

from hermes_stacks.spec.base import Section
from hermes_stacks.spec.sandbox import Limits
from hermes_stacks.spec.stack import BACKEND_NAMES
from hermes_stacks.spec.units import UNLIMITED


def keys(*lines: str) -> frozenset[str]:
    return frozenset(" ".join(lines).split())


# `KEY.*` takes in a whole section, which is only for one that no backend has a say in.
HANDLED_FOR_ALL = keys(
    "schema extends backend host.* install.* home timeout model.* approvals.* gateway.* agent.*",
    "user_namespaces settings secrets on_failure backup.* copy_from.* wall.* private_networks budget.*",
    "dashboard dashboard.* alerts.* promote_from",
    "account.mode account.name account.isolated account.host_ports account.broker",
    "account.limits.cpus account.limits.memory account.limits.processes account.limits.disk",
    *(f"{name}.*" for name in BACKEND_NAMES),  # the plan refuses another backend's block
)
IMAGE = "image image.reference image.archive image.build image.push image.platform"
MOUNTS = "mounts mounts.source mounts.target mounts.writable"
EGRESS = "account.egress account.egress.allow account.egress.packages"


def _asks_for_nothing(section: Section, key: str, value: object) -> bool:
    """Returns whether a value holds without being enforced: an unlimited limit, or `persistent: true`."""
    return (isinstance(section, Limits) and value == UNLIMITED) or (key == "persistent" and value is True)


def unnamed_keys(section: Section, named: Collection[str], above: str = "") -> Iterator[str]:
    """Yields the section's keys that differ from their defaults and are not among `named`."""
    for name, field in type(section).model_fields.items():
        key, value = above + (field.alias or name), getattr(section, name)
        if f"{key}.*" in named or _asks_for_nothing(section, key, value):
            continue
        default = field.get_default(call_default_factory=True)
        if key in named or isinstance(default, Section):
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, Section):
                    yield from unnamed_keys(part, named, f"{key}.")
        elif value != default:
            yield key
