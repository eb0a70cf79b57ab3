"""Settings that Hermes passes over without a word, or takes from elsewhere."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from hermes_stacks.adopt.home import REFERENCE, Home, from_variable, terminal_variable
from hermes_stacks.adopt.secrecy import brief
from hermes_stacks.hermes.versions import Hermes
from hermes_stacks.hermes.vocabulary import GATEWAY_SECTIONS, top_settings
from hermes_stacks.trees import MISSING, KeyPath, Tree, leaves, lookup, scalars


def overridden(home: Home, terminal: Tree) -> Iterator[str]:
    """Yields a finding for each terminal setting of config.yaml that .env or Hermes contradicts.

    `terminal` is what Hermes's terminal tool resolved.
    """
    for key, stated in home.section("terminal").items():
        name, taken = terminal_variable(key), terminal.get("env_type" if key == "backend" else key, MISSING)
        if stated is None or "${" in str(stated) or (key, stated) == ("cwd", "."):
            continue
        if home.env.get(name) and (other := from_variable(home.env[name])) != stated:
            winner = "" if taken is MISSING else f"; Hermes takes {brief(taken)}"
            yield f"config.yaml has {brief(stated)} for terminal.{key}, and .env has {brief(other)}{winner}"
        elif key == "backend" and taken != stated:
            yield f"terminal.backend is {brief(stated)} in config.yaml, but Hermes takes {brief(taken)}"


def _unknown_keys(home: Home, hermes: Hermes, defaults: Tree) -> Iterator[str]:
    plugins = home.within("plugins")  # each may have a section
    known = {*top_settings(hermes), *defaults, *plugins, "max_turns"}
    for key in (key for key in home.config if key not in known and not key.isupper() and key[:1] != "_"):
        meant = [f"{name}.{key}" for name, keys in defaults.items() if isinstance(keys, dict) and key in keys]
        meant = get_close_matches(key, known, 1, 0.85) or meant
        yield f"Hermes has no setting {key}" + (f"; did you mean {meant[0]}?" if meant else "")

    # Hermes reads many keys that it has no default for, so further down only a near miss counts.
    def near_misses(stated: Tree, usual: Tree, above: KeyPath) -> Iterator[str]:
        for key, value in stated.items():
            if isinstance(value, dict) and isinstance(usual.get(key), dict):
                yield from near_misses(value, usual[key], (*above, key))
            elif above and key not in usual:
                for meant in get_close_matches(key, usual.keys() - stated.keys(), 1, 0.85):
                    yield f"Hermes has no setting {'.'.join((*above, key))}; did you mean {meant}?"

    yield from near_misses(home.config, defaults, ())


def ignored(home: Home, hermes: Hermes, defaults: Tree, variables: Collection[str]) -> Iterator[str]:
    """Yields a finding for each setting that Hermes ignores or misreads.

    `variables` are those that Hermes has once it has started.
    """
    yield from _unknown_keys(home, hermes, defaults)
    yield from (f"config.yaml has {key} twice, and only the last counts" for key in home.repeated_keys)
    yield from (f"line {line} of .env is no NAME=value" for line in home.unread_env_lines)
    if "TERMINAL_BACKEND" in home.env:
        yield "Hermes does not read TERMINAL_BACKEND; did you mean TERMINAL_ENV?"
    for path, value in leaves(home.config):
        wants_a_list = isinstance(lookup(defaults, path), list) or path[:-1] == ("platform_toolsets",)
        if wants_a_list and isinstance(value, str) and value:
            yield f"{'.'.join(path)} is text, where Hermes wants a list"
    mode = str(home.section("approvals").get("mode")).strip().lower()
    if mode not in ("none", "manual", "smart", "off", "false"):
        yield "approvals.mode is not manual, smart or off"
    for path, value in scalars(home.config):
        for name in REFERENCE.findall(str(value)):
            if path[0] in GATEWAY_SECTIONS[:2] and not hermes.has("references_in_gateway_settings"):
                yield f"Hermes {hermes.version} takes the text ${{{name}}} itself for {'.'.join(path)}"
            elif name not in variables:
                yield f"{'.'.join(path)} refers to {name}, which is not set"
