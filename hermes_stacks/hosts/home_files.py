"""config.yaml, .env and the policy files as a plan wants them, and how those on a host differ."""

import hashlib
import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath
from secrets import token_hex
from typing import Any, Self

from hermes_stacks import assets
from hermes_stacks.hermes import compare
from hermes_stacks.hermes.render import env_values, render_config, render_env
from hermes_stacks.host_agent import bootstrap
from hermes_stacks.host_agent.broker.records import SALT, stand_ins
from hermes_stacks.host_agent.update import agent_files, home
from hermes_stacks.host_agent.update.generations import IMAGE_ID
from hermes_stacks.hosts.observation import FoundFiles
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.plan.changes import sandbox_settings
from hermes_stacks.plan.planner import Plan
from hermes_stacks.trees import MISSING, KeyPath, Tree, leaves, lookup, merge


def _without(config: Tree, dropped: list[KeyPath]) -> Tree:
    for path in dropped:
        parent = lookup(config, path[:-1])
        if parent is not MISSING and isinstance(parent, dict):
            parent.pop(path[-1], None)
    return config


def _prune(tree: Tree) -> Tree:
    pruned = {key: _prune(value) if isinstance(value, dict) else value for key, value in tree.items()}
    return {key: value for key, value in pruned.items() if value != {}}


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def kept_secrets(plan: Plan, kept: Mapping[str, str]) -> dict[str, str | None]:
    """Reads a generation's secrets, by name, from its copies of the files. A lost secret is None."""
    env = compare.parse_env(kept.get(".env", ""))
    found = {name: env.get(variable) for variable, name in plan.secret_env.items()}
    for file, names in plan.secret_files.items():
        found |= dict.fromkeys(names) | json.loads(kept.get(file) or "{}")
    return found


@dataclass(frozen=True)
class OurKeys:
    """The keys that we wrote into files that also hold your own settings."""

    config: list[KeyPath] = field(default_factory=list)
    env: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, config: Tree, *variables: Iterable[str]) -> Self:
        return cls([path for path, _ in leaves(config)], sorted(set().union(*variables)))


@dataclass(frozen=True)
class HomeFiles:
    site: StackHost
    plan: Plan
    python: str
    image_id: str
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The secrets' values. Without them, a comparison checks only that each secret is there."""

    @property
    def config_path(self) -> str:
        return f"{self.plan.layout.home}/config.yaml"

    @property
    def env_path(self) -> str:
        return f"{self.plan.layout.home}/.env"

    @property
    def paths(self) -> list[str]:
        return [self.config_path, self.env_path, *self._policy(), self._archive]

    @property
    def _archive(self) -> str:
        return f"{self.site.policy}/{bootstrap.archive_name(assets.host_agent())}"

    @property
    def stamped(self) -> list[str]:
        """The paths that the proof's stamp covers. The gateway checks them at its start, as the account."""
        others = {*self.plan.secret_files, *(name for each in self.plan.services for name in each.reloads)}
        return [path for path in self.paths if PurePosixPath(path).name not in others]

    def _salt(self, found: FoundFiles) -> str:
        """Returns what makes the host's stand-ins random. It is empty until there is a broker."""
        kept = _parsed(found.get(f"{self.site.policy}/{SALT}", {}).get("text", ""))
        return salt if isinstance(salt := lookup(kept, (SALT,)), str) else ""

    def _for_env(self, salt: str) -> dict[str, str]:
        """Returns the secrets as .env has them."""
        hidden = self.plan.stand_ins
        return {
            name: ",".join(stand_ins(name, key, salt)) if name in hidden else key
            for name, key in self.secrets.items()
        }

    def _mode(self, *, executable: bool = False) -> int:
        return (0o750 if executable else 0o640) & (0o777 if self.site.account else 0o700)

    def _policy(self, salt: str = "") -> dict[str, tuple[str, int]]:
        rendered = {}
        for name, file in self.plan.policy_files.items():
            mode = 0o600 if "secrets" in file else self._mode(executable="script" in file)
            if name == SALT:
                text = json.dumps({SALT: salt})
            elif "secrets" in file:
                text = json.dumps({key: self.secrets.get(key) for key in file["secrets"]})
            elif "script" in file:
                text = bootstrap.script(self.python, PurePosixPath(self._archive).name, file["script"])
            else:
                text = json.dumps(file["data"], indent=2, sort_keys=True) + "\n"
            rendered[f"{self.site.policy}/{name}"] = text, mode
        if files := self.plan.context.files:
            contents = {file.path: {"base64": file.encoded, "executable": file.executable} for file in files}
            rendered[f"{self.site.policy}/{agent_files.CONTENTS}"] = json.dumps(contents), self._mode()
        if self.image_id:
            rendered[f"{self.site.policy}/{IMAGE_ID}"] = f"{self.image_id}\n", self._mode()
        return rendered

    def content_drift(self, found: FoundFiles) -> compare.Drift:
        drift = {path: "is missing" for path in self.paths if path not in found}
        given = self._for_env(salt := self._salt(found))
        if self.config_path in found:
            drift |= compare.config_drift(
                found[self.config_path]["text"], self.plan.config, dedicated=bool(self.site.account)
            )
        if self.env_path in found:
            secret = {variable: given.get(name) for variable, name in self.plan.secret_env.items()}
            text = found[self.env_path]["text"]
            drift |= compare.env_drift(text, self.plan.env, secret, dedicated=bool(self.site.account))
        texts = {path: text for path, (text, _) in self._policy(salt).items()}
        for path, text in (texts | {self._archive: hashlib.sha256(assets.host_agent()).hexdigest()}).items():
            if path not in found or found[path]["text"] == text:
                continue
            if PurePosixPath(path).name not in self.plan.secret_files:
                drift[path] = "is not what this version of hermes-stacks writes"
            elif self.secrets:
                drift[path] = "has other secrets"
        return drift

    def ownership_drift(self, found: FoundFiles) -> compare.Drift:
        modes = dict.fromkeys(self.paths, self._mode()) | {
            path: mode for path, (_, mode) in self._policy().items()
        }
        owner = f"root:{self.site.account} " if self.site.account else ""
        # In your own profile, Hermes saves config.yaml with a mode of its choice.
        checked = [
            path for path in modes if path in found and (self.site.account or path != self.config_path)
        ]
        return {
            f"{path} mode": f"is {found[path]['ownership']}, should be {wanted}"
            for path in checked
            if not found[path]["ownership"].endswith(wanted := f"{owner}{modes[path]:04o}")
        }

    def _found_values(self, found: FoundFiles) -> tuple[Tree, dict[str, str]]:
        config, env = (found.get(path, {}).get("text", "") for path in (self.config_path, self.env_path))
        return compare.parse_config(config) or {}, compare.parse_env(env)

    def changed_secrets(self, found: FoundFiles) -> list[str]:
        _, env = self._found_values(found)
        wanted, given = self.plan.secret_env.items(), self._for_env(self._salt(found))
        changed = {name for variable, name in wanted if env.get(variable) != given[name]}
        for file, names in self.plan.secret_files.items():
            held = _parsed(found.get(f"{self.site.policy}/{file}", {}).get("text", "")) or {}
            changed |= {name for name in names if held.get(name) != self.secrets[name]}
        return sorted(changed)

    def sandbox_settings(self, found: FoundFiles) -> Tree:
        """Returns the sandbox's settings as the live files have them."""
        data = {
            PurePosixPath(path).name: _parsed(file["text"])
            for path, file in found.items()
            if path.endswith(".json")
        }
        return sandbox_settings(self._found_values(found)[0], data, self.plan.sandbox)

    def rendered(self, found: FoundFiles, earlier: OurKeys) -> dict[str, tuple[str, int]]:
        """Returns the text and mode of each file to write, by path.

        What you added in your own account stays; what we wrote earlier goes.
        """
        plan, dedicated, mode = self.plan, bool(self.site.account), self._mode()
        config, env = self._found_values(found)
        salt = self._salt(found) or token_hex(16)
        files, keys_path = self._policy(salt), f"{self.site.policy}/{home.OUR_KEYS}"
        written = _parsed(found.get(keys_path, {}).get("text", "")) or asdict(earlier)
        if not dedicated:
            files[keys_path] = json.dumps(asdict(OurKeys.of(plan.config, plan.env, plan.secret_env))), mode
            # A typo must not cost you the rest of your settings.
            if not config and (text := found.get(self.config_path, {}).get("text", "")).strip():
                files[f"{self.config_path}.broken-{int(time.time())}"] = text, mode
        unwanted = compare.unwanted(config, plan.config, dedicated=dedicated)
        kept = _prune(
            merge(_without(config, [*map(tuple, written["config"]), *unwanted]), {"terminal": None})
        )
        values = env_values(plan.env, plan.secret_env, self._for_env(salt))
        values |= compare.foreign_variables(env, {*values, *written["env"]}, dedicated=dedicated)
        return files | {
            self.env_path: (render_env(plan.name, values), mode),
            self.config_path: (render_config(plan.name, merge(kept, plan.config)), mode),
        }
