"""Hermes itself, and the two files as it resolves them."""

import shlex
from collections.abc import Iterator
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from hermes_stacks.hermes.extras import extras_for_tools
from hermes_stacks.hermes.vocabulary import top_settings
from hermes_stacks.plan import platforms
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import RecordProperty, check, control, expect, expect_none
from hermes_stacks.proof.fixtures import excuse
from hermes_stacks.proof.hermes_tools import HermesTools
from hermes_stacks.proof.subject import Subject
from hermes_stacks.trees import MISSING, Tree, leaves, lookup

_OTHER_KEYS = (
    *(("model", key) for key in ("provider", "default", "base_url")),
    ("skills", "write_approval"),
    ("gateway", "allow_all_users"),
)


@check(
    "hermes.version",
    "Hermes is the version that the stack names.",
    "run `up`, or correct `install`",
    when=lambda plan: plan.stack.install,
)
def version_is_pinned(subject: Subject, plan: Plan) -> None:
    found, wanted = subject.hermes.get("version"), plan.context.hermes.version
    expect(found == wanted, f"{plan.hermes_command} is {found or 'missing'}, should be {wanted}")


@check(
    "hermes.plugin",
    "The backend's plugin is installed.",
    "install it as the backend's page in docs/backends says, then run `up`",
    when=lambda plan: plan.sandbox.plugin,
)
def plugin_is_installed(subject: Subject, hermes_lacks: str) -> None:
    excuse(subject, hermes_lacks)


def _differing_keys(config: Tree, resolved: Tree) -> Iterator[str]:
    # The terminal tool has its own view of its section. A plugin or a later step reads the other keys.
    tool = resolved["terminal"]
    own_view = tool | {"backend": tool.get("env_type", MISSING), "timeout": tool.get("timeout", MISSING)}
    taken = resolved["config"] | {"terminal": (resolved["config"]["terminal"] or {}) | own_view}
    paths = [(section, key) for section in ("terminal", "approvals") for key in config[section]]
    for path in (*paths, *_OTHER_KEYS):
        wanted, found, key = lookup(config, path), lookup(taken, path), ".".join(path)
        if wanted is MISSING or found == wanted or "${" in str(wanted):
            continue
        # Someone may have put a credential in anything longer than a word.
        shown = repr(found) if len(repr(found)) <= 14 else "something else"
        yield (
            f"Hermes does not report {key}"
            if found is MISSING
            else f"Hermes takes {key} as {shown}, not {wanted!r}"
        )


def _what_hermes_lacks(hermes: HermesTools, plan: Plan) -> Iterator[str]:
    """Yields warnings of misspelt settings and missing packages.

    It skips the top-level keys, which the command `check` has reported.
    """
    known = top_settings(plan.context.hermes)
    keys = [".".join(path) for path, _ in leaves(plan.stack.settings) if path[0] in known and path[1:]]
    lacks = hermes.ability("lacks", keys, sorted(extras_for_tools(plan.stack)))
    for key, meant in lacks["misspelt"].items():
        # Hermes's own guess is loose, and it reads many keys that it has no default for.
        if SequenceMatcher(None, key.split(".")[meant.count(".")], meant.rpartition(".")[2]).ratio() > 0.85:
            yield f"Hermes does not know `settings.{key}`. Did you mean `{meant}`?"
    if packages := ", ".join(dict.fromkeys(lacks["packages"])):
        yield f"Hermes lacks packages that this stack needs: {packages}. Install them."


@check(
    "hermes.settings",
    "The backend, limits, approvals, model, allowlists and secrets that Hermes uses are the stack's.",
    "run `up`; if that changes nothing, look for overrides in /etc/hermes and in Hermes's own folder",
)
def settings_resolve(hermes: HermesTools, plan: Plan, record_property: RecordProperty) -> None:
    for warning in _what_hermes_lacks(hermes, plan):
        record_property("warning", warning)
    resolved = hermes.settings
    findings = list(_differing_keys(plan.config, resolved))
    ours = {*plan.secret_env, *platforms.variables(plan.context)}
    findings += [
        f"Hermes takes {name} from elsewhere than .env" for name in resolved["overridden"] if name in ours
    ]
    if plan.stack.gateway:
        findings += [f"{name} admits users whom the stack does not" for name in resolved["admitting"]]
    if resolved["write_roots"] != ":".join(plan.write_roots):
        findings.append(f"Hermes lets its file tools write to {resolved['write_roots'] or 'anywhere'}")
    expect_none(findings)


def _harmless_matches(plan: Plan) -> dict[str, str]:
    """Returns a harmless command that matches each deny rule, for the rules that have one."""
    if plan.stack.is_cloud or (
        plan.sandbox.skips_approvals and not plan.context.hermes.has("deny_rules_in_containers")
    ):
        return {}
    commands = {
        rule: f": {shlex.quote(' ' + rule.replace('*', ' ') + ' ')}" for rule in plan.stack.approvals.deny
    }
    return {rule: command for rule, command in commands.items() if fnmatchcase(command, rule)}


@check("hermes.deny", "Commands that match a deny rule are blocked.", when=_harmless_matches)
def deny_rules_block(hermes: HermesTools, plan: Plan) -> None:
    control(hermes.run(": ' 0 '")["exit_code"] == 0, "a command that no rule matches did not run")
    passed = [
        rule for rule, command in _harmless_matches(plan).items() if hermes.run(command)["exit_code"] == 0
    ]
    expect(not passed, f"commands matching {', '.join(passed)} ran")
