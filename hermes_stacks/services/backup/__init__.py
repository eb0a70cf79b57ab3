"""`backup`: a timer on the host, and what its script is told."""

import zlib
from collections.abc import Iterator

from hermes_stacks.backends.base import Context, Role, Sandbox
from hermes_stacks.errors import Problem
from hermes_stacks.host_agent.backup import backup_names as names
from hermes_stacks.host_agent.protocol import BACKUP, Service, backup_unit
from hermes_stacks.services.base import ServicePlan, ServicePlanner
from hermes_stacks.spec.backup import Backup
from hermes_stacks.spec.layout import OUR_FOLDERS
from hermes_stacks.spec.text import overlap
from hermes_stacks.trees import Tree


def _secrets(backup: Backup) -> list[str]:
    if backup.repository.startswith("s3:"):
        return [names.PASSWORD, names.KEY_ID, names.SECRET_KEY]
    return [names.PASSWORD, *([names.SSH_KEY] if backup.sftp else [])]


def _problems(context: Context) -> Iterator[Problem]:
    if not (backup := context.stack.backup):
        return
    if not context.stack.dedicated:
        yield Problem(
            "backup",
            "an agent in your own account could read the repository's password",
            "add `account: {mode: dedicated}`, or run `hermes-stacks backup` yourself",
        )
    for name in _secrets(backup):
        yield from context.missing_secret("backup", name)
    if backup.sftp and not backup.host_key:
        yield Problem("backup.host_key", "is required for SFTP", "add the key that `ssh-keyscan HOST` prints")
    if backup.host_key and not backup.sftp:
        yield Problem("backup.host_key", "has no effect without SFTP", "remove it")
    layout = context.layout
    taken = (*OUR_FOLDERS, layout.home, layout.workspace, *(mount.source for mount in context.mounts))
    if any(overlap(backup.repository, folder) for folder in taken):
        yield Problem(
            "backup.repository",
            "is among the files that the agent sees or `purge` deletes",
            "choose another folder",
        )


def clock_warnings(last_run: Tree) -> list[str]:
    if not (count := int(last_run.get("later", 0))):
        return []
    return [
        f"The host's clock is wrong, or once was: {count} earlier backups are dated after the last one. "
        "They are kept besides `backup.keep`. Set the clock, or remove them with `restic forget`."
    ]


def id_kind(context: Context, sandbox: Sandbox) -> names.IdKind:
    if sandbox.account_groups or not context.layout.account:
        return "host"
    return "subordinate" if sandbox.engine else "own"


def _state(context: Context) -> str:
    return f"{context.layout.data}/backup"


def _roles(context: Context, backup: Backup) -> list[Role]:
    minute = (
        f"{zlib.crc32(context.name.encode()) % 60:02}"  # so that a host's stacks do not all start at once
    )
    calendars = {"hourly": f"*:{minute}", "daily": f"03:{minute}", "weekly": f"Sun 03:{minute}"}
    variables = {
        "name": context.name,
        "script": f"{context.layout.policy}/{names.SCRIPT}",
        "state": _state(context),
        "calendar": calendars.get(backup.schedule, backup.schedule),
        "over_sftp": bool(backup.sftp),
    }
    return [Role("hermes_backup", variables)]


def _policy_files(context: Context, backup: Backup, sandbox: Sandbox) -> dict[str, Tree]:
    layout = context.layout
    settings: Tree = {
        "stack": context.name,
        "account": layout.account,
        "repository": backup.repository,
        "keep": {period: str(count) for period, count in backup.kept.items()},
        "state": _state(context),
        "home": layout.home,
        "ids": id_kind(context, sandbox),
    }
    if "host-workspace" in sandbox.guarantees:
        settings["workspace"] = layout.workspace
    if target := sandbox.target:
        alias = sandbox.config["terminal"]["ssh_host"]
        settings["target"] = {"alias": alias, "workspace": target.layout.workspace, "tmp": target.layout.tmp}
    if backup.sftp:
        settings["sftp"] = {**backup.sftp, "host_key": backup.host_key}
    return {
        names.SCRIPT: {"script": "host_agent.backup.scheduled_backup"},
        names.SETTINGS: {"data": settings},
        names.SECRETS: {"secrets": _secrets(backup)},
    }


class BackupService(ServicePlanner):
    secrets = names.BACKUP_SECRETS

    def problems(self, context: Context) -> Iterator[Problem]:
        return _problems(context)

    def plan(self, context: Context, sandbox: Sandbox, config: Tree) -> ServicePlan | None:
        if not (backup := context.stack.backup):
            return None
        timer, run = (
            backup_unit(context.layout.policy, "timer"),
            backup_unit(context.layout.policy, "service"),
        )
        service = Service(BACKUP, timer, "the backups' timer", "none is made", logs=[run])
        return ServicePlan(service, _roles(context, backup), _policy_files(context, backup, sandbox))


SERVICE = BackupService()
