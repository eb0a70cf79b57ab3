"""From a stack's values to a context without problems, or to all of its problems at once."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hermes_stacks.assets import content_digest
from hermes_stacks.backends.base import Context
from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.plan.planner import problems as plan_problems
from hermes_stacks.project.layers import Layer, merged, read_layers, with_files
from hermes_stacks.spec.layout import with_home
from hermes_stacks.spec.stack import Stack
from hermes_stacks.spec.text import overlap
from hermes_stacks.spec.validation import validate
from hermes_stacks.trees import Tree


@dataclass(frozen=True)
class StackFile:
    context: Context
    values: Tree
    layers: list[Layer]


def _digests(stack: Stack, root: Path) -> tuple[dict[str, str], list[Problem]]:
    digests, problems = {}, []
    for key, written in stack.local_sources.items():
        path = root / os.path.expanduser(written)
        needed = path / "Dockerfile" if key == "image.build" else path
        try:
            needed.open("rb").close()
            digests[key] = content_digest(path)
        except OSError as error:
            reason = f"{error.filename} cannot be read: {error.strerror}"
            problems.append(Problem(key, reason, "give a path on this machine, relative to the project"))
    return digests, problems


def _section(problem: Problem) -> str:
    return re.split(r"[.\[]", problem.key)[0]


def context_of(
    name: str, values: Mapping[str, object], root: Path, digests: Mapping[str, str] | None = None
) -> Context:
    stack, problems = validate(values)
    if stack:
        digests, unreadable = _digests(stack, root) if digests is None else (digests, [])
        context = Context(name, stack, digests, str(root.resolve()))
        broken = set(map(_section, problems))
        # A rule that speaks of a broken key would speak of its default.
        if not broken & {"host", "account", "install", "secrets"}:
            problems += [problem for problem in plan_problems(context) if _section(problem) not in broken]
        if not (problems := problems + unreadable):
            return context
    raise InvalidStack(problems)


def _key_problems(context: Context, root: Path) -> list[Problem]:
    if not context.stack.host.is_local:
        return []
    shown = {"workspace.path": context.layout.workspace}
    shown |= {f"mounts[{index}].source": mount.source for index, mount in enumerate(context.mounts)}
    return [
        Problem(
            key,
            "would give the agent this project's encryption keys",
            "choose a folder that does not hold the project",
        )
        for key, path in shown.items()
        if overlap(with_home(path, os.path.expanduser("~")), str(root / ".keys"))
    ]


def load_stack(name: str, path: Path, root: Path) -> StackFile:
    layers, problems = read_layers(path, root, path.parent / "presets")
    values = merged(layers)
    try:
        context = context_of(name, values, root)
        problems += _key_problems(context, root)
        if not problems:
            return StackFile(context, values, layers)
    except InvalidStack as error:
        problems += error.problems
    raise InvalidStack(with_files(problems, layers))
