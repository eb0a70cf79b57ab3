"""Writes an imported stack into a project: all of it, or nothing."""

import re
from contextlib import ExitStack
from pathlib import Path

import yaml

from hermes_stacks.adopt.draft import Draft
from hermes_stacks.errors import InvalidStack, UsageError
from hermes_stacks.project.project import Project
from hermes_stacks.project.pulumi_stack import PulumiStack
from hermes_stacks.project.scaffold import require_valid_name
from hermes_stacks.project.yaml_file import plain_value
from hermes_stacks.spec.stack import Stack

_HEAD = "# yaml-language-server: $schema=schema.json\n# Imported; docs/import.md says what comes next.\n"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    """Quotes all that PyYAML, Pulumi or our own reader could take for something else."""
    is_plain = type(plain_value(text)) is str and re.fullmatch(r"[A-Za-z/][ -~]+", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if is_plain else '"')


_Dumper.add_representer(str, _text)


def text_of(draft: Draft) -> str:
    keys = [field.alias or name for name, field in Stack.model_fields.items()]
    config = {f"hermes:{key}": draft.values[key] for key in keys if key in draft.values}
    return _HEAD + yaml.dump(
        {"config": config}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30
    )


def _persona_path(project: Project, name: str) -> Path:
    return project.root / "agents" / name / "SOUL.md"


def require_new(project: Project, name: str) -> None:
    require_valid_name(name)
    for path in (project.stack_path(name), _persona_path(project, name)):
        if path.exists():
            raise UsageError(f"{path} exists, and was left alone. Choose another name.")


def _note_other_stacks(project: Project, draft: Draft) -> None:
    ours = draft.context().stack
    for name, other in project.load_all(sources=False).items():
        if isinstance(other, InvalidStack):
            for problem in other.problems if name == draft.name else ():
                draft.note("attention", problem.key, f"`check` refuses this: {problem.message}.")
        elif name != draft.name and other.context.stack.copy_from == ours.copy_from:
            is_same = ours.host == other.context.stack.host or (ours.copy_from and ours.copy_from.zip)
            if is_same and ours.gateway:
                draft.note(
                    "attention", "gateway", f"The stack {name} has the same bots. Run only one of them."
                )


def write(project: Project, draft: Draft, persona: str) -> None:
    """Writes the stack's file, persona and secrets into the project, or nothing if a step fails.

    Each secret goes to the engine on its standard input, and reaches the file encrypted.
    """
    files = {project.stack_path(draft.name): text_of(draft), _persona_path(project, draft.name): persona}
    with ExitStack() as undoing:
        for path in (path for path, text in files.items() if text):
            path.parent.mkdir(parents=True, exist_ok=True)
            undoing.callback(path.unlink, missing_ok=True)
            path.write_text(files[path], "utf-8")
        engine = PulumiStack(project, draft.name)
        engine.key_variables()
        for name, value in draft.secrets.items():
            engine.set_secret(name, value)
        project.load(draft.name)
        undoing.pop_all()
    _note_other_stacks(project, draft)
