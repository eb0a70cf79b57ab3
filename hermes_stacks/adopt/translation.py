"""From a Hermes that was set up by hand to a valid stack, with a note of every difference. No I/O."""

import json
import re
from collections import defaultdict
from typing import Any

from hermes_stacks.adopt.draft import Draft, Unset, as_clause, nested
from hermes_stacks.adopt.finding import Found
from hermes_stacks.adopt.home import REFERENCE
from hermes_stacks.adopt.platforms import carry_gateway
from hermes_stacks.adopt.sandbox import carry_sandbox
from hermes_stacks.adopt.secrecy import brief
from hermes_stacks.hermes.providers import PROVIDERS, provider_named
from hermes_stacks.hermes.versions import NEWEST, NEWEST_ON_PYPI, RELEASES, Hermes
from hermes_stacks.host_agent.adopt import first_copy
from hermes_stacks.host_agent.in_hermes.job_rules import broken_rules
from hermes_stacks.plan.agent import own_jobs
from hermes_stacks.plan.planner import make_plan, validation_warnings
from hermes_stacks.spec.agent import Approvals
from hermes_stacks.spec.gateway import NEEDS
from hermes_stacks.spec.images import REGISTRY_LOGIN
from hermes_stacks.spec.stack import NEWEST_SCHEMA
from hermes_stacks.trees import MISSING, KeyPath, Tree, leaves, lookup, scalars

_ADMITS = re.compile(r"TERMINAL_\w+|\w+_(ALLOWED|ALLOW_ALL)_USERS")
_UNKNOWN_VERSION = (
    "Its version is not known. Make sure that `install` names no older one, which could lose the sessions."
)
_SCANNER = ("security", "tirith_enabled")
_CREDENTIALS = {name for each in PROVIDERS.values() for name in each.keys.split()}
_CREDENTIALS |= {name for needs in NEEDS.values() for name in needs.secrets.split()}


def _variables(found: Found) -> dict[str, str]:
    """Returns the variables of .env, and those that Hermes needs from its gateway's unit."""
    home = found.homes[0]
    needed = {
        name for _, value in scalars(home.config) for name in REFERENCE.findall(str(value))
    } | _CREDENTIALS
    inherited = {
        name: text for name, text in home.inherited.items() if name in needed or _ADMITS.fullmatch(name)
    }
    return ({"HOME": found.user_home} if found.user_home else {}) | inherited | home.env


def _install(draft: Draft, found: Found) -> Tree:
    version = found.version
    if version not in RELEASES and found.hermes.get("is_shared"):
        return {"existing": found.hermes["command"], "version": version}
    release = next((each for each in RELEASES if Hermes(each).at_least(version)), None)
    if not release:
        draft.note("attention", "Hermes", f"It is {version}. To install that, add its `commit` to `install`.")
    if (release := release or NEWEST) != version:
        draft.note("changed", "Hermes", f"It was {version}, and the stack installs {release}.")
    elif "command" not in found.hermes:
        draft.note("attention", "Hermes", f"{_UNKNOWN_VERSION} The stack installs {release}.")
    return {"pypi" if release == NEWEST_ON_PYPI else "version": release}


def _carry_model(draft: Draft) -> None:
    """Adds the home's model to the draft.

    What `model` cannot express stays under `settings`, where Hermes reads it as before.
    """
    stated = draft.home.section("model")
    own = {"provider": "provider", "default": "name", "base_url": "base_url", "api_key": "api_key"}
    try:
        model = {
            own[key]: draft.without_secrets(("model", key), stated[key]) for key in own if stated.get(key)
        }
    except Unset:
        return
    provider = provider_named(str(model.get("provider")))
    if model and (reason := draft.why_not({"model": model}, *(provider.keys.split() if provider else ()))):
        draft.note("attention", "model", f"It is under `settings`, because {reason}.")
    elif model:
        draft.used |= {("model", key) for key in own}


def _carry_approvals(draft: Draft) -> None:
    stated, ours = draft.home.section("approvals"), Approvals()
    mode, cron = stated.get("mode"), str(stated.get("cron_mode")).lower()
    mode = "off" if mode is False else str(mode).strip().lower()
    values = {
        ("approvals", "mode"): ("mode", mode if mode in ("smart", "off") else ours.mode),
        ("approvals", "cron_mode"): (
            "cron",
            "approve" if cron in ("approve", "off", "allow", "yes") else "deny",
        ),
        ("approvals", "timeout"): ("timeout", f"{stated.get('timeout')}s"),
        ("approvals", "deny"): ("deny", stated.get("deny")),
        ("skills", "write_approval"): ("skill_writes", draft.home.section("skills").get("write_approval")),
    }
    for path, (key, value) in values.items():
        draft.used.add(path)
        if lookup(draft.home.config, path) not in (MISSING, None) and value != getattr(ours, key):
            draft.offer(".".join(path), {"approvals": {key: value}})
    if mode == "off":
        draft.note("attention", "approvals.mode", "Dangerous commands run without asking, as before.")
    if draft.home.config.get("command_allowlist"):
        draft.note("attention", "command_allowlist", "What it lists runs without asking, as before.")


def _carry_servers(draft: Draft) -> None:
    for name, server in draft.home.section("mcp_servers").items():
        path = ("mcp_servers", name)
        if not isinstance(server, dict):
            continue
        try:
            whole = draft.without_secrets(path, server)
        except Unset as reason:
            draft.note("left out", ".".join(path), str(reason))
            draft.used.add(path)
            continue
        own = {key: whole[key] for key in ("command", "args", "env", "url", "headers") if whole.get(key)}
        if server.get("enabled", True) and not draft.why_not({"agent": {"mcp": {name: own}}}):
            draft.used |= {(*path, key) for key in own}
        else:
            draft.offer(".".join(path), {"settings": nested(path, whole)})
            draft.used.add(path)
        is_installed = own.get("command") in ("uvx", "npx") and name in draft.context().stack.agent.mcp
        if "command" in own and not is_installed:
            draft.note("attention", ".".join(path), "Its program must be where the stack's account finds it.")


def _carry_setting(draft: Draft, path: KeyPath, value: Any, default: Any) -> None:
    key = ".".join(path)
    if value is None:
        if default not in (MISSING, None) and not isinstance(default, dict):
            draft.note("changed", key, f"It was null, which a stack cannot say, and is now {brief(default)}.")
        return
    try:
        reason = draft.why_not({"settings": nested(path, draft.without_secrets(path, value))})
    except Unset as unset:
        draft.note("left out", key, str(unset))
        return
    if reason and value not in ([], {}, ""):
        draft.note("left out", key, f"In a stack, {reason}.")


def _carry_settings(draft: Draft, defaults: Tree) -> None:
    for path, value in leaves(draft.home.config):
        default = lookup(defaults, path)
        is_default = value == default or (value == {} and isinstance(default, dict))
        is_used = any(path[: len(each)] == each for each in draft.used)
        if not (is_default or is_used or path[0].startswith("_")):
            _carry_setting(draft, path, value, default)


def _carry_variables(draft: Draft) -> None:
    """Adds the remaining variables to the draft as secrets.

    A stack has no other way into .env, so the harmless ones become secrets too.
    """
    switches = {name for needs in NEEDS.values() for name in needs.turned_on_by}
    for name, value in draft.variables.items():
        if not value or name in (*draft.secrets, *draft.used_variables) or name == "HOME":
            continue
        if name in switches and draft.context().stack.gateway is None and name in _CREDENTIALS:
            draft.note("left out", name, "Its platform was not in use.")
        elif name in REGISTRY_LOGIN or name.startswith("HERMES_BACKUP_"):
            draft.note("left out", name, "hermes-stacks reserves this name.")
        elif draft.offer(name, {}, name) and name == "SUDO_PASSWORD":
            del draft.secrets[name]
            draft.note("left out", name, "A stack never lets its agent become root.")
    for name in (name for name, value in draft.secrets.items() if "_ALLOWED_" in name and "*" in value):
        draft.note("attention", name, "Its `*` admits everyone, as before.")
    if empty := [name for name, value in draft.home.env.items() if not value]:
        draft.note("left out", ", ".join(empty), "No value is given in .env.")
    for line in draft.home.unread_env_lines:
        draft.note(
            "left out", f".env line {line}", "It is not written as NAME=value, so Hermes skips it too."
        )


def _note_stacks_own(draft: Draft, found: Found) -> None:
    """Notes all that the stack sets and the original did not, by comparing the two."""
    plan, home, defaults = make_plan(context := draft.context()), draft.home, found.defaults
    for path, now in leaves(plan.config):
        was = lookup(home.config, path)
        was = lookup(defaults, path) if was in (MISSING, None) else was
        was = "off" if (was, now) == (False, "off") else was  # as YAML reads a bare `off`
        is_ours = lookup(draft.values.get("settings"), path) is MISSING
        is_same = was == now or (was is MISSING and not now and now is not False)
        if is_ours and not is_same and path[0] not in ("terminal", "model", "mcp_servers", "_config_version"):
            before = "Hermes's default" if was is MISSING else brief(was)
            draft.note("changed", ".".join(path), f"It was {before}, and is now {brief(now)}.")
    if lookup(plan.config, _SCANNER) is False and lookup(home.config, _SCANNER) is not False:
        text = "A stack does not download this command scanner. If you install it, set this to true."
        draft.note("attention", ".".join(_SCANNER), text)
    who = f"as {plan.layout.account}, " if plan.layout.account else ""
    workspace = plan.workspace.replace("${HOME}", "~")
    text = (
        f"The agent now runs {who}with a new, empty workspace, {workspace}. Its file tools write only there."
    )
    draft.note("changed", "terminal.cwd", text)
    if held := broken_rules(home.jobs or [], own_jobs(context.stack).model_dump()):
        text = (
            f"The gateway will pause {len(held)} of them, because {'; '.join(sorted({*held.values()}))}. "
            "`status` then names them, and says how to allow each."
        )
        draft.note("attention", "cron/jobs.json", text)
    for doubt in validation_warnings(context):
        draft.note("attention", doubt.key.removeprefix("settings."), f"In a stack, {as_clause(doubt)}.")
    named = {".".join(path): value for path, value in leaves(draft.values.get("settings", {}))}
    named |= {
        f"mcp_servers.{name}": each for name, each in draft.values.get("agent", {}).get("mcp", {}).items()
    }
    named |= {f"the job {job.get('name')}": job for job in home.jobs or ()}
    homes = [found.user_home, home.path] if found.user_home else ["/home/", "/root/", "/Users/"]  # of a zip
    old = "|".join(map(re.escape, [*homes, "~/"]))
    for key in (key for key, value in named.items() if re.search(f'["=\\s]({old})', json.dumps(value))):
        draft.note("attention", key, "It names a path of the old user, which the stack may not reach.")


def _note_files(draft: Draft) -> None:
    home, left = draft.home, defaultdict(list)
    for name in (name for name in home.names if "/" not in name):
        left[first_copy.why_not_copied([name])].append(name)
    for reason in sorted(left.keys() - {"", first_copy.SETTINGS}):
        draft.note("left out", ", ".join(left[reason]), f"`up` does not copy {reason}.")
    for name in home.within("profiles"):
        is_active = home.text("active_profile").strip() == name
        text = f"{'It is the one in use. ' * is_active}Import it as a stack of its own, with --home."
        draft.note("attention", f"the profile {name}", text)
    if "auth.json" in home.names:
        text = "A subscription's login works in one place at a time. If you go back, you may have to log in."
        draft.note("attention", "auth.json", text)


def _persona(draft: Draft) -> str:
    text = draft.home.text("SOUL.md")
    if any(secret in text for secret in draft.home.secret_values):
        draft.note(
            "attention", "SOUL.md", "It has a secret in it, so it is copied by `up` and not kept here."
        )
    elif text.strip() and draft.offer("SOUL.md", {"agent": {"soul": f"agents/{draft.name}/SOUL.md"}}):
        return text
    return ""


def translate(name: str, host: str, found: Found, copy_from: Tree) -> tuple[Draft, str]:
    """Translates a home into a draft stack. Returns the draft and the text of its persona."""
    draft = Draft(name, found.homes[0], _variables(found))
    base = {"schema": NEWEST_SCHEMA, "host": host, "install": _install(draft, found), "copy_from": copy_from}
    carry_sandbox(draft, found, base)
    carry_gateway(draft)
    _carry_model(draft)
    _carry_approvals(draft)
    persona = _persona(draft)
    if (zone := draft.home.config.get("timezone")) and not draft.why_not({"agent": {"timezone": zone}}):
        draft.used.add(("timezone",))
    _carry_servers(draft)
    _carry_settings(draft, found.defaults)
    _carry_variables(draft)
    if not found.defaults:
        draft.note("attention", "settings", "No Hermes could be asked for its defaults, so none was removed.")
    _note_stacks_own(draft, found)
    _note_files(draft)
    return draft, persona
