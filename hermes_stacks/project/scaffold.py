"""New projects and stack files."""

import json
import re
from pathlib import Path

from hermes_stacks.assets import EXAMPLES, PRESETS, TEMPLATES, files_of
from hermes_stacks.errors import UsageError
from hermes_stacks.project.project import Project
from hermes_stacks.project.relocation import host_named
from hermes_stacks.spec.base import suggest
from hermes_stacks.spec.schema import stack_file_schema
from hermes_stacks.spec.stack import NAME_PATTERN

_NEVER_COMMITTED = "# Backups, exports and rendered secrets\n/*.tar\n/*.zip\n/backups/\n.env\n__pycache__/\n"


def init_project(folder: Path) -> Project:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.resolve().name).strip("-.")[:64] or "hermes"
    files = {
        "Pulumi.yaml": (TEMPLATES / "project/Pulumi.yaml.j2")
        .read_text()
        .replace("{{ name }}", json.dumps(name)),
        "__main__.py": (TEMPLATES / "project/__main__.py").read_text(),
        "ci/hermes-stacks.yml": (TEMPLATES / "workflows/hermes-stacks.yml").read_text(),
        "stacks/Pulumi.dev.yaml": (EXAMPLES / "dev.yaml").read_text(),
        "stacks/schema.json": json.dumps(stack_file_schema(), indent=2) + "\n",
        **{f"stacks/presets/{preset.name}": preset.read_text() for preset in PRESETS.iterdir()},
        **{
            f"images/{file.relative_to(TEMPLATES / 'images')}": file.read_text()
            for file in TEMPLATES.glob("images/*/*")
        },
    }
    if taken := [path for path in files if (folder / path).exists()]:
        raise UsageError(f"{folder / taken[0]} exists, so nothing was written. Choose another folder.")
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    with (folder / ".gitignore").open("a") as ignored:  # a repository may have one already
        ignored.write(("\n" if ignored.tell() else "") + _NEVER_COMMITTED)
    return Project.find(folder.resolve())


def _with_host(text: str, host: str) -> str:
    host_named(host, "--host")
    line = f"  hermes:host: {json.dumps(host)}"
    replaced, count = re.subn(r"(?m)^  hermes:host:.*(\n    .*)*", lambda _: line, text)
    return replaced if count else f"{text}{line}\n"


def _with_telegram(text: str, user: str) -> str:
    if not re.fullmatch(r"[0-9]+", user):
        raise UsageError("--telegram takes a user's number, such as 123456789, and not a name.")
    if '"1234"' not in text:
        raise UsageError("That example has no Telegram bot. Use `--from client`.")
    return text.replace("# hermes:gateway: {telegram", "hermes:gateway: {telegram").replace(
        '"1234"', f'"{user}"'
    )


def require_valid_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(f"`{name}` cannot name a stack: use up to 64 lower-case letters, digits, - and _.")


def add_stack(
    project: Project, name: str, example: str, *, host: str | None = None, telegram: str | None = None
) -> Path:
    examples = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))
    path = project.stack_path(name)
    require_valid_name(name)
    if example not in examples:
        raise UsageError(f"There is no example `{example}`: {suggest(example, examples)}")
    if path.exists():
        raise UsageError(f"{path} exists, and was left alone.")
    text = (EXAMPLES / f"{example}.yaml").read_text()
    text = text if host is None else _with_host(text, host)
    text = text if telegram is None else _with_telegram(text, telegram)
    path.parent.mkdir(parents=True, exist_ok=True)
    for source in files_of(TEMPLATES / "agent"):
        own = source.relative_to(TEMPLATES / "agent")
        is_named = f"agents/STACK/{own.parent if own.parent.name else own}" in text
        if is_named and not (place := project.root / "agents" / name / own).exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_text(source.read_text().replace("STACK", name))
    path.write_text(text.replace("STACK", name))
    return path
