"""Keeps the engine on our Python."""

import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

from hermes_stacks.project.yaml_edit import rewrite
from hermes_stacks.project.yaml_file import read_yaml

_RUNTIME = "runtime: {name: python, options: {toolchain: pip}}"
_AS_INIT_WROTE_IT = re.compile(r"(^|(?<=\ufeff))runtime: python\b", re.MULTILINE)
_one_stack_at_a_time = threading.Lock()


def python_variables() -> dict[str, str]:
    if any(plugin for folder in sys.path for plugin in Path(folder).glob("*/pulumi-plugin.json")):
        return {"PULUMI_PYTHON_CMD": sys.executable}
    without_pip = Path(__file__).with_name("python")
    return {"PULUMI_PYTHON_CMD": str(without_pip), "HERMES_STACKS_INTERPRETER": sys.executable}


def keep_to_pip(root: Path) -> None:
    """Sets `toolchain: pip` in Pulumi.yaml, or advises it, if a uv.lock or poetry.lock is here or above.

    This is for a project that was made before `init` named the toolchain. Without one, from 3.227 such a lock
    makes the engine sync the lock's project and run its Python instead.
    """
    candidates = (folder / name for folder in (root, *root.parents) for name in ("uv.lock", "poetry.lock"))
    if not (lock := next(filter(Path.exists, candidates), None)):
        return
    file = root / "Pulumi.yaml"
    with _one_stack_at_a_time:
        runtime = read_yaml(file, str(file)).get("runtime")
        if isinstance(runtime, dict) and "toolchain" in (runtime.get("options") or {}):
            return
        text, found = _AS_INIT_WROTE_IT.subn(_RUNTIME, file.read_bytes().decode())
        advice = f"Set `runtime.options.toolchain` to `pip` in {file}"
        if found:
            with suppress(OSError):  # a read-only checkout still works with an older engine
                rewrite(file, text)
                advice = f"{file} now says `toolchain: pip`. Keep that change"
        print(f"{advice}, so that Pulumi leaves the project of {lock} alone.", file=sys.stderr)
