"""One home's files, read as Hermes reads them. No message here quotes them."""

import codecs
import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import yaml
from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from hermes_stacks.adopt.secrecy import NO_SIGNATURE, holds_a_secret, is_secret_name
from hermes_stacks.errors import UsageError, printable
from hermes_stacks.host_agent.adopt.existing import LARGEST
from hermes_stacks.project.yaml_file import MAX_DEPTH, MAX_VALUES
from hermes_stacks.trees import MISSING, KeyPath, Tree, lookup, scalars

REFERENCE = re.compile(r"\$\{(?:env:)?([^}]+)\}")


def terminal_variable(key: str) -> str:
    return "TERMINAL_ENV" if key == "backend" else f"TERMINAL_{key.upper()}"


def from_variable(text: str) -> Any:
    """Parses a TERMINAL_* variable's text into the value that config.yaml would have."""
    with suppress(ValueError):
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    return text


def _plain(value: Any) -> Any:
    """Converts a value to the types that a stack file can hold.

    A long number, such as a chat's id, becomes text, since Pulumi would round it.
    """
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_plain, value))
    is_exact = isinstance(value, int | float) and abs(value) < 10**15
    return value if value is None or is_exact else str(value)


def _with_model_section(config: Tree) -> Tree:
    """Returns the config with the model's older keys moved to their current places under `model`.

    Hermes still reads them from where its earlier versions had them.
    """
    model = config.get("model")
    model = dict(model) if isinstance(model, dict) else {"default": model} if model else {}
    for old, new in (("api_base", "base_url"), ("model", "default"), ("name", "default")):
        if value := model.pop(old, None):
            model[new] = model.get(new) or value
    for old in ("provider", "base_url", "api_base", "context_length"):
        if value := config.pop(old, None):
            new = old.replace("api_base", "base_url")
            model[new] = model.get(new) or value
    return config | ({"model": model} if model else {})


@dataclass(frozen=True)
class Home:
    path: str
    files: Mapping[str, bytes] = field(repr=False)
    names: list[str] = field(default_factory=list)
    """The names of its entries, and of those in plugins, hooks and profiles."""
    gateway: Tree = field(default_factory=dict, repr=False)
    """As `gateway_of` in host_agent/adopt/existing.py has it. Empty for a zip."""

    def _refuse(self, name: str, reason: str) -> NoReturn:
        raise UsageError(printable(f"{name} in {self.path} {reason}")) from None

    def text(self, name: str) -> str:
        if len(content := self.files.get(name, b"")) > LARGEST:
            self._refuse(name, "is larger than 1 MiB.")
        is_wide = name == ".env" and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            text = content.decode(
                "utf-16" if is_wide else "utf-8-sig", "replace" if name == ".env" else "strict"
            )
        except UnicodeDecodeError:
            self._refuse(name, "is not UTF-8 text. Save it as UTF-8.")
        return text.replace("\r\n", "\n")

    def _not_parsed(self, error: Exception) -> NoReturn:
        mark = getattr(error, "problem_mark", None)
        self._refuse(
            "config.yaml",
            f"does not parse{f' at line {mark.line + 1}' if mark else ''}. Repair it first: Hermes goes on "
            "without it, and may then run commands with NO SANDBOX.",
        )

    @cached_property
    def repeated_keys(self) -> list[str]:
        """The keys that config.yaml has more than once, of which Hermes 0.19 takes the last.

        Reading this also refuses a file whose aliases grow without end.
        """
        try:
            root = yaml.compose(self.text("config.yaml"), yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError) as error:
            self._not_parsed(error)
        waiting: list[tuple[yaml.Node | None, KeyPath]] = [(root, ())]
        found, count = [], 0
        while waiting:
            node, path = waiting.pop()
            if (count := count + 1) + len(waiting) > MAX_VALUES or len(path) > MAX_DEPTH - 8:
                self._refuse("config.yaml", "has too many values or levels, with its aliases expanded.")
            if isinstance(node, yaml.SequenceNode):
                waiting += [(item, (*path, str(index))) for index, item in enumerate(node.value)]
            elif isinstance(node, yaml.MappingNode):
                if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
                    self._not_parsed(ValueError())
                keys = Counter(key.value for key, _ in node.value)
                found += [".".join((*path, key)) for key, times in keys.items() if times > 1]
                waiting += [(value, (*path, key.value)) for key, value in node.value]
        return sorted(found)

    @cached_property
    def config(self) -> Tree:
        _ = self.repeated_keys
        try:
            parsed = _plain(yaml.safe_load(self.text("config.yaml")) or {})
        except (yaml.YAMLError, ValueError) as error:
            self._not_parsed(error)
        if not isinstance(parsed, dict):
            self._not_parsed(ValueError())
        return _with_model_section(parsed)

    def section(self, *path: str) -> Tree:
        return found if isinstance(found := lookup(self.config, path), dict) else {}

    @property
    def inherited(self) -> dict[str, str]:
        """The variables that its running gateway was started with."""
        return dict(self.gateway.get("environment", {}))

    @cached_property
    def env(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for line in parse_stream(io.StringIO(self.text(".env").replace("\0", ""))):
            if line.key and line.value is not None:
                known = self.inherited | found
                found[line.key] = "".join(part.resolve(known) for part in parse_variables(line.value))
                if len(found[line.key]) > LARGEST // 16:
                    self._refuse(".env", f"has a value of more than 64 KiB in line {line.original.line}.")
        return found

    @property
    def unread_env_lines(self) -> list[int]:
        lines = parse_stream(io.StringIO(self.text(".env")))
        unread = (line.original for line in lines if line.error or (line.key and line.value is None))
        return [each.line + each.string[: -len(each.string.lstrip())].count("\n") for each in unread]

    def _json(self, name: str) -> Any:
        with suppress(ValueError, RecursionError):
            return json.loads(self.files.get(name, b"null"), strict=False)
        return MISSING

    @property
    def jobs(self) -> list[Tree] | None:
        """The home's scheduled jobs, or None if their list cannot be read."""
        stored = self._json("cron/jobs.json") or []
        listed = stored.get("jobs") if isinstance(stored, dict) else stored
        return [job for job in listed if isinstance(job, dict)] if isinstance(listed, list) else None

    def paired_users(self, platform: str) -> list[str]:
        lists = (self._json(f"{above}pairing/{platform}-approved.json") for above in ("", "platforms/"))
        return sorted({user for each in lists if isinstance(each, dict) for user in each})

    def within(self, folder: str) -> list[str]:
        names = (name.removeprefix(f"{folder}/") for name in self.names if name.startswith(f"{folder}/"))
        return [name for name in names if not name.startswith((".", "__"))]

    @cached_property
    def inline_secrets(self) -> list[tuple[KeyPath, str]]:
        texts = ((path, value) for path, value in scalars(self.config) if isinstance(value, str))
        return [(path, text) for path, text in texts if "${" not in text and holds_a_secret(path, text)]

    def is_config_without_secrets(self, name: str) -> bool:
        """Returns whether a file is config.yaml, or a copy of it, and has no secret in it.

        Editors and migrations leave such copies.
        """
        if not name.startswith("config.y") or name not in self.files:
            return False
        try:
            return not Home(self.path, {"config.yaml": self.files[name]}, []).inline_secrets
        except UsageError:
            return False

    @cached_property
    def secret_values(self) -> list[str]:
        """The secrets in the home's variables and config.yaml, the longest first."""
        variables = [*self.inherited.items(), *self.env.items()]
        found = {value for name, value in variables if is_secret_name(name) or holds_a_secret((), value)}
        found |= {text for _, text in self.inline_secrets}
        return sorted((value for value in found - {NO_SIGNATURE} if len(value) > 5), key=len, reverse=True)

    def shown(self, text: str) -> str:
        """Returns the text fit for a terminal or a report: printable, and with the secrets masked."""
        for value in self.secret_values:
            text = text.replace(value, "[secret]")
        return printable(text)
