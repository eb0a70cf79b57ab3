"""The commands that contact no host."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, finish
from hermes_stacks.cli.options import All, Json, StackName, StackNames
from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import InvalidStack, StackError, UsageError
from hermes_stacks.migrations.stack_file import read_stack
from hermes_stacks.plan.planner import make_plan, validation_warnings
from hermes_stacks.project.layers import ADDING_UP, origins, with_files
from hermes_stacks.project.loading import StackFile, with_digests
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.state import Deployment, State
from hermes_stacks.spec.host import Host
from hermes_stacks.spec.schema import stack_file_schema
from hermes_stacks.trees import leaves


def check(stacks: StackNames = None, everything: All = False, as_json: Json = False) -> None:
    """Validate stack files offline. Without names, all of them."""
    selection = Selection(stacks, everything or not stacks)
    outcomes = []
    for name in selection.names:
        if isinstance(file := selection.loaded[name], InvalidStack):
            details = {"problems": list(map(vars, file.problems)), "warnings": []}
            outcomes.append(Outcome(name, "invalid", error=str(file), details=details))
            continue
        warnings = list(with_files(validation_warnings(file.context), file.layers))
        outcomes.append(Outcome(name, "ok", details={"problems": [], "warnings": list(map(vars, warnings))}))
        for warning in () if as_json else warnings:
            print(f"warning: {warning}", file=sys.stderr)
    if len(outcomes) == 1 and not (as_json or outcomes[0].error):
        print(f"{outcomes[0].stack} is valid.")
    finish(outcomes, as_json, lambda _: None)


def _up_without_a_file(project: Project) -> dict[str, Deployment]:
    state = State(project.root, quick=True)
    try:
        names = sorted(set(state.names()).difference(project.stack_names()))
        with ThreadPoolExecutor(8) as pool:
            found = dict(zip(names, pool.map(state.deployment, names), strict=True))
    except StackError as error:
        print(f"A stack that is up without a file would not be listed. {error}", file=sys.stderr)
        return {}
    return {name: deployment for name, deployment in found.items() if deployment.claims}


def _described(source: StackFile | InvalidStack | Deployment) -> list[str]:
    """Returns a stack's cells for `list`: its backend, host, account, workspace and gateway."""
    if isinstance(source, InvalidStack):
        return ["invalid", "", "", "", ""]
    if isinstance(source, Deployment):
        site, values = source.claims[0]["site"], source.values
        host, account = Host.model_validate(site["host"]), site.get("account")
        workspace = source.claims[-1]["paths"].get("workspace", "")
        stack = read_stack("", values)[0] if values else None
    else:
        plan = make_plan(source.context)
        stack, host, account, workspace = plan.stack, plan.stack.host, plan.layout.account, plan.workspace
    platforms = ", ".join(platform for platform, listed in (stack and stack.gateway) or () if listed)
    backend = stack.backend if stack else ""
    return [backend, host.address, account or "", workspace.replace("${HOME}", "~"), platforms]


def list_stacks(stacks: StackNames = None, as_json: Json = False) -> None:
    """List the stacks as their files describe them, and those that are up without a file."""
    selection = Selection(stacks, not stacks, fileless=_up_without_a_file(Project.find()))
    keys = ["stack", "backend", "host", "account", "workspace", "gateway"]
    sources = {**selection.loaded, **selection.fileless}
    rows = [[name, *_described(sources[name])] for name in selection.names]
    if as_json:
        promoted = {each.name: each.stack.promote_from for each in selection.contexts()}
        entries = [
            dict(zip(keys, row, strict=True))
            | {"file_missing": row[0] in selection.fileless, "promote_from": promoted.get(row[0])}
            for row in rows
        ]
        terminal.print_json(entries)
        return
    terminal.print_table([key.capitalize() for key in keys], rows)
    advice = [
        terminal.pasteable(f"{name}: put its file back, or run `hermes-stacks destroy {name}`")
        for name in selection.names
        if name in selection.fileless
    ]
    terminal.print_list("Up, but without a stack file:", advice)


def show(stack: StackName, as_json: Json = False) -> None:
    """Show each value after the presets are merged, and the file that it came from."""
    file = Project.find().load(stack)
    values = file.values | {"secrets": dict.fromkeys(file.values.get("secrets", {}), "[secret]")}
    rows = [
        {
            "key": ".".join(path),
            "value": value,
            "from": origins(file.layers, path)[0 if path in ADDING_UP else -1 :],
        }
        for path, value in leaves(values)
        if path != ("secrets",)
    ]
    if as_json:
        print(json.dumps({"stack": stack, "values": rows}, indent=2))
    else:
        cells = (
            [row["key"], json.dumps(row["value"], ensure_ascii=False), ", ".join(row["from"])] for row in rows
        )
        terminal.print_table(["Key", "Value", "From"], cells)


def render(
    stack: StackName, out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write them.")]
) -> None:
    """Write config.yaml and .env, with the secrets in the clear, to a folder of this machine."""
    from hermes_stacks.hermes.render import env_values, render_config, render_env

    project = Project.find()
    plan = make_plan(with_digests(project.load(stack).context))
    for path in (out / "config.yaml", out / ".env"):
        if path.exists() and not path.read_bytes().startswith(b"# Written by hermes-stacks"):
            raise UsageError(
                f"{path} was not written by hermes-stacks, so nothing was written. Choose another folder."
            )
    secrets = PulumiStack(project, stack).secrets() if plan.stack.secrets else {}
    files = {
        out / "config.yaml": render_config(stack, plan.config),
        out / ".env": render_env(stack, env_values(plan.env, plan.secret_env, secrets)),
    }
    os.umask(0o077)
    out.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.unlink(missing_ok=True)
        path.write_text(text, "utf-8")
        print(path)


def schema() -> None:
    """Print the JSON Schema of stack files, for editors."""
    print(json.dumps(stack_file_schema(), indent=2))
