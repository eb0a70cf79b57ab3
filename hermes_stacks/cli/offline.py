"""The commands that contact no host."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from hermes_stacks.cli import terminal
from hermes_stacks.cli.fleet import Outcome, finish
from hermes_stacks.cli.options import All, Json, StackName, StackNames
from hermes_stacks.cli.selection import Selection
from hermes_stacks.errors import InvalidStack, UsageError
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.layers import DENY, origins
from hermes_stacks.project.loading import with_digests
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.spec.schema import stack_file_schema
from hermes_stacks.trees import leaves


def check(stacks: StackNames = None, everything: All = False, as_json: Json = False) -> None:
    """Validate stack files offline. Without names, all of them."""
    selection = Selection(stacks, everything or not stacks)
    outcomes = [
        Outcome(name, "invalid", error=str(file), details={"problems": list(map(vars, file.problems))})
        if isinstance(file := selection.loaded[name], InvalidStack)
        else Outcome(name, "ok", details={"problems": []})
        for name in selection.names
    ]
    if len(outcomes) == 1 and not (as_json or outcomes[0].error):
        print(f"{outcomes[0].stack} is valid.")
    finish(outcomes, as_json, lambda _: None)


def list_stacks(stacks: StackNames = None, as_json: Json = False) -> None:
    """List the stacks as their files describe them."""
    selection = Selection(stacks, not stacks)
    keys = ["stack", "backend", "host", "account", "workspace", "gateway"]
    rows = []
    for name in selection.names:
        if isinstance(file := selection.loaded[name], InvalidStack):
            rows.append([name, "invalid", "", "", "", ""])
            continue
        plan = make_plan(file.context)
        platforms = ", ".join(platform for platform, listed in plan.stack.gateway or () if listed)
        workspace = plan.workspace.replace("${HOME}", "~")
        rows.append(
            [
                name,
                plan.stack.backend,
                plan.stack.host.address,
                plan.layout.account or "",
                workspace,
                platforms,
            ]
        )
    if as_json:
        print(json.dumps({"stacks": [dict(zip(keys, row, strict=True)) for row in rows]}, indent=2))
    else:
        terminal.print_table([key.capitalize() for key in keys], rows)


def show(stack: StackName, as_json: Json = False) -> None:
    """Show each value after the presets are merged, and the file that it came from."""
    file = Project.find().load(stack)
    values = file.values | {"secrets": dict.fromkeys(file.values.get("secrets", {}), "[secret]")}
    rows = [
        {
            "key": ".".join(path),
            "value": value,
            "from": origins(file.layers, path)[0 if path == DENY else -1 :],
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
