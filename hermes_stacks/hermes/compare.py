"""Compares the two files on a host with what a stack wants, by meaning and never showing a secret."""

import io
import json
from collections.abc import Collection, Mapping

import yaml
from dotenv import dotenv_values

from hermes_stacks.spec.variables import steers_hermes
from hermes_stacks.trees import MISSING, KeyPath, Tree, leaves, lookup

Drift = dict[str, str]
_HERMES_NOTES = ("onboarding", "_default_plugins_installed", "_left_core_")  # of what it has shown or done


def parse_config(text: str) -> Tree | None:
    try:
        parsed = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return None
    return parsed if isinstance(parsed, dict) else None


def parse_env(text: str) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value or "" for name, value in values.items()}


def _difference(found: object, wanted: object) -> str:
    if found is MISSING:
        return "is missing"
    # Text that someone put there by hand may be a credential; short words such as `local` are not.
    shown = json.dumps(found, default=str)
    return f"is {shown if len(shown) <= 14 else 'changed'}, should be {json.dumps(wanted)}"


def _overrides(found: Tree, wanted: Tree) -> list[KeyPath]:
    """Lists the keys that the stack does not have, and that would undo what it says."""
    paths: list[KeyPath] = [(key,) for key in found if steers_hermes(str(key))]  # the gateway exports these
    paths += [("terminal", "credential_files"), ("gateway", "allow_all_users")]
    ours, disabled = lookup(wanted, ("plugins", "enabled")), lookup(found, ("plugins", "disabled"))
    if isinstance(ours, list) and isinstance(disabled, list) and any(name in disabled for name in ours):
        paths.append(("plugins", "disabled"))
    if isinstance(ours, list) and lookup(found, ("plugins", "isolation")) == "host":
        paths.append(("plugins", "isolation"))
    return [
        path
        for path in paths
        if lookup(wanted, path) is MISSING and lookup(found, path) not in (MISSING, None, False, [])
    ]


def unwanted(found: Tree, wanted: Tree, *, dedicated: bool) -> list[KeyPath]:
    """Lists the keys of a host's config.yaml that should not be there.

    A dedicated account's file is the stack's alone. In your own, you and Hermes may add to it.
    """
    if not dedicated:
        return _overrides(found, wanted)
    added = (path for path, _ in leaves(found) if lookup(wanted, path) is MISSING)
    return [path for path in added if not str(path[0]).startswith(_HERMES_NOTES)]


def config_drift(text: str, wanted: Tree, *, dedicated: bool = False) -> Drift:
    found = parse_config(text)
    if found is None:
        return {"config.yaml": "is empty or does not parse"}
    verdict = "is not in the stack" if dedicated else "overrides the stack"
    added = {
        f"config.yaml {'.'.join(map(str, path))}": verdict
        for path in unwanted(found, wanted, dedicated=dedicated)
    }
    return added | {
        f"config.yaml {'.'.join(path)}": _difference(lookup(found, path), value)
        for path, value in leaves(wanted)
        if lookup(found, path) != value and path != ("_config_version",)
    }


def foreign_variables(found: Mapping[str, str], ours: Collection[str], *, dedicated: bool) -> dict[str, str]:
    """Returns the variables that you added to your own profile's .env, with `hermes setup` for instance.

    They are left alone. A dedicated account has none.
    """
    if dedicated:
        return {}
    return {name: value for name, value in found.items() if name not in ours and not steers_hermes(name)}


def env_drift(
    text: str, plain: Mapping[str, str], secret: Mapping[str, str | None], *, dedicated: bool
) -> Drift:
    """Returns how a .env differs from the wanted variables. A secret given as None only has to be there."""
    found = parse_env(text)
    drift = {
        name: _difference(found.get(name, MISSING), value)
        for name, value in plain.items()
        if found.get(name) != value
    }
    for name, value in secret.items():
        if not found.get(name):
            drift[name] = "is missing"
        elif value is not None and found[name] != value:
            drift[name] = "is not the stack's secret"
    ours = {*plain, *secret}
    for name in found.keys() - ours - foreign_variables(found, ours, dedicated=dedicated).keys():
        drift[name] = "is not in the stack"
    return {f".env {name}": what for name, what in sorted(drift.items())}
