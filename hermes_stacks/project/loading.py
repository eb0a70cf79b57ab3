"""From a stack's values to a context without problems, or to all of its problems at once."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hermes_stacks.assets import content_digest, files_of
from hermes_stacks.backends.base import Context
from hermes_stacks.errors import InvalidStack, Problem
from hermes_stacks.migrations.stack_file import read_stack
from hermes_stacks.plan.planner import problems as plan_problems
from hermes_stacks.project import agent_files
from hermes_stacks.project.layers import Layer, merged, read_layers, with_files
from hermes_stacks.project.source_links import link_problems
from hermes_stacks.spec.layout import with_home
from hermes_stacks.spec.text import overlap
from hermes_stacks.trees import Tree

_one_stack_at_a_time = threading.Lock()
# The sections whose rules look at another one.
_JUDGED_BY = {"gateway": ("agent",), "settings": ("model",)}


@dataclass(frozen=True)
class StackFile:
    context: Context
    values: Tree
    layers: list[Layer]
    made_by: str = ""
    """The Pulumi stack of the user's own program, if the values are from its state and not from a file."""


def _sources(context: Context) -> dict[str, Path]:
    written = context.stack.local_sources
    return {key: Path(context.project, os.path.expanduser(path)) for key, path in written.items()}


def _unreadable_sources(context: Context) -> Iterator[Problem]:
    for key, path in _sources(context).items():
        try:
            for file in (path / "Dockerfile" if key == "image.build" else path, *files_of(path)):
                file.open("rb").close()
        except OSError as error:
            reason = f"{error.filename} cannot be read: {error.strerror}"
            yield Problem(key, reason, "give a path on this machine, relative to the project")


@cache
def _digest_while(path: Path, _unchanged: object) -> str:
    return content_digest(path)


def _digest(path: Path) -> str:
    """Returns a source's digest, which is cached until one of its files changes.

    A fleet's stacks often share one archive, and your own program may outlive an edit of it.
    """
    return _digest_while(path, tuple((s.st_ctime_ns, s.st_size) for s in map(Path.stat, files_of(path))))


def with_digests(context: Context) -> Context:
    """Returns the context with the digests of its local sources and of the agent's files.

    It reads all of the local sources, so it is only for callers that name an image or an upload.
    """
    with _one_stack_at_a_time:
        digests = {key: _digest(path) for key, path in _sources(context).items()}
    return replace(context, digests=digests | agent_files.digests(context.files))


def _section(problem: Problem) -> str:
    return re.split(r"[.\[]", problem.key)[0]


def context_of(
    name: str, values: Mapping[str, object], root: Path, digests: Mapping[str, str] | None = None
) -> Context:
    """Validates a stack's values and returns its context, or raises InvalidStack with all of its problems.

    It hashes nothing. Without `digests`, it reads the agent's files and checks that the other sources open.
    """
    stack, problems = read_stack(name, values)
    if stack:
        context = Context(name, stack, digests or {}, str(root.resolve()))
        if digests is None:
            if links := list(link_problems(stack, root)):  # nothing is read until these are gone
                raise InvalidStack(problems + links)
            files, unusable = agent_files.read(stack.agent, root)
            context, problems = replace(context, files=files), problems + unusable
        broken = set(map(_section, problems))
        broken |= {dependent for section in broken for dependent in _JUDGED_BY.get(section, ())}
        # A rule that speaks of a broken key would speak of its default.
        if not broken & {"host", "account", "install", "secrets"}:
            problems += [problem for problem in plan_problems(context) if _section(problem) not in broken]
        if digests is None:
            problems += _unreadable_sources(context)
        if not problems:
            return context
    raise InvalidStack(problems)


def _key_problems(context: Context, root: Path) -> list[Problem]:
    if not context.stack.host.is_local:
        return []
    shown = {"workspace.path": context.layout.workspace}
    shown |= {key: context.layout.expand(path) for key, (path, _) in context.stack.shown_paths.items()}
    return [
        Problem(
            key,
            "would give the agent this project's encryption keys",
            "choose a folder that does not hold the project",
        )
        for key, path in shown.items()
        if overlap(with_home(path, os.path.expanduser("~")), str(root / ".keys"))
    ]


def load_stack(name: str, path: Path, root: Path, *, sources: bool = True) -> StackFile:
    layers, problems = read_layers(path, root, path.parent / "presets")
    values = merged(layers)
    try:
        context = context_of(name, values, root, None if sources else {})
        problems += _key_problems(context, root)
        if not problems:
            return StackFile(context, values, layers)
    except InvalidStack as error:
        problems += error.problems
    raise InvalidStack(with_files(problems, layers))
