"""Keeps config.yaml, .env and the policy files on a host as a stack wants them."""

import copy
import json
import time
from dataclasses import dataclass, field

from hermes_stacks import assets
from hermes_stacks.hermes import compare
from hermes_stacks.hermes.render import env_values, render_config, render_env
from hermes_stacks.hosts.site import Site
from hermes_stacks.onhost import home as remote_home
from hermes_stacks.onhost import running
from hermes_stacks.trees import MISSING, KeyPath, Tree, leaves, lookup, merge

_Found = dict[str, dict[str, str]]


def _without(config: Tree, dropped: list[KeyPath]) -> Tree:
    for path in dropped:
        parent = lookup(config, path[:-1])
        if parent is not MISSING and isinstance(parent, dict):
            parent.pop(path[-1], None)
    return config


def _prune(tree: Tree) -> Tree:
    pruned = {key: _prune(value) if isinstance(value, dict) else value for key, value in tree.items()}
    return {key: value for key, value in pruned.items() if value != {}}


@dataclass(frozen=True)
class HomeFiles:
    site: Site
    name: str
    home: str
    python: str
    config: Tree
    env: dict[str, str]
    secret_env: dict[str, str]
    policy_files: dict[str, Tree]
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """Without them, a comparison asks only that they are there."""

    @property
    def config_path(self) -> str:
        return f"{self.home}/config.yaml"

    @property
    def env_path(self) -> str:
        return f"{self.home}/.env"

    @property
    def paths(self) -> list[str]:
        return [
            self.config_path,
            self.env_path,
            *(f"{self.site.policy}/{name}" for name in sorted(self.policy_files)),
        ]

    def _mode(self, *, executable: bool = False) -> int:
        return (0o750 if executable else 0o640) & (0o777 if self.site.account else 0o700)

    def _policy(self) -> dict[str, tuple[str, int]]:
        rendered = {}
        for name, file in self.policy_files.items():
            if "script" in file:
                source = assets.script(file["script"])
                text = f"#!{self.python} -IS\n{source}"
            else:
                text = json.dumps(file["data"], indent=2, sort_keys=True) + "\n"
            rendered[f"{self.site.policy}/{name}"] = text, self._mode(executable="script" in file)
        return rendered

    def read(self) -> _Found:
        return self.site.call(remote_home.read, self.paths)

    def content_drift(self, found: _Found) -> compare.Drift:
        drift = {path: "is missing" for path in self.paths if path not in found}
        if self.config_path in found:
            drift |= compare.config_drift(found[self.config_path]["text"], self.config)
        if self.env_path in found:
            secret = {variable: self.secrets.get(name) for variable, name in self.secret_env.items()}
            text = found[self.env_path]["text"]
            drift |= compare.env_drift(text, self.env, secret, dedicated=bool(self.site.account))
        for path, (text, _) in self._policy().items():
            if path in found and found[path]["text"] != text:
                drift[path] = "is not what this version of hermes-stacks writes"
        return drift

    def ownership_drift(self, found: _Found) -> compare.Drift:
        modes = dict.fromkeys(self.paths, self._mode()) | {
            path: mode for path, (_, mode) in self._policy().items()
        }
        owner = f"root:{self.site.account} " if self.site.account else ""
        # In your own profile, Hermes saves config.yaml with a mode of its choice.
        checked = [path for path in found if self.site.account or path != self.config_path]
        return {
            f"{path} mode": f"is {found[path]['ownership']}, should be {wanted}"
            for path in checked
            if not found[path]["ownership"].endswith(wanted := f"{owner}{modes[path]:04o}")
        }

    def write(self, before: "HomeFiles | None") -> None:
        """Keeps the keys that Hermes or the user added, and drops those that the stack no longer has."""
        found = self.read()
        old_config, old_env = (
            found.get(path, {}).get("text", "") for path in (self.config_path, self.env_path)
        )
        parsed = compare.parse_config(old_config) or {}
        old_terminal = copy.deepcopy(parsed.get("terminal"))
        # In your own profile, a typo must not cost you the rest of your settings.
        unreadable = old_config.strip() and not parsed and not self.site.account
        saved = (
            {f"{self.config_path}.broken-{int(time.time())}": (old_config, self._mode())}
            if unreadable
            else {}
        )
        no_longer = [path for path, _ in leaves(before.config)] if before else []
        kept = _without(parsed, no_longer + compare.overrides(parsed, self.config))
        config = merge(_prune(merge(kept, {"terminal": None})), self.config)

        old_values = compare.parse_env(old_env)
        values = env_values(self.env, self.secret_env, self.secrets)
        ours = {*values, *(before.env if before else ()), *(before.secret_env if before else ())}
        values |= compare.foreign_variables(old_values, ours, dedicated=bool(self.site.account))

        policy = self._policy()
        sandbox_changed = (
            old_terminal != config["terminal"]
            or old_values != values
            or any(found.get(path, {}).get("text") != text for path, (text, _) in policy.items())
        )
        site = self.site
        # Under the old policy files, which know the old engine. They may be the very thing that is broken.
        site.call(running.withdraw, site.policy, site.account, reset="attempt" if sandbox_changed else "no")
        wanted = (
            policy
            | saved
            | {
                self.env_path: (render_env(self.name, values), self._mode()),
                self.config_path: (render_config(self.name, config), self._mode()),
            }
        )
        obsolete = [
            path
            for path in (before.paths if before else ())
            if path.startswith(site.policy) and path not in wanted
        ]
        site.call(remote_home.write, self.home, site.owner, site.account, wanted, obsolete)
        if sandbox_changed:
            site.call(running.withdraw, site.policy, site.account, reset="required")
