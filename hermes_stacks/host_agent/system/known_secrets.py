"""The secrets that a stack's logs and errors could quote."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path

from hermes_stacks.host_agent.protocol import SECRET_FILES
from hermes_stacks.host_agent.system import files
from hermes_stacks.host_agent.system.env_file import parse_env
from hermes_stacks.host_agent.update import generations

_OF_A_LOGIN = re.compile(r'"\w*(?:token|key|secret)"\s*:\s*"([^"]+)"')


def known_secrets(policy: str, home: str) -> set[str]:
    """Returns the stack's secret values, for masking.

    They include those of earlier generations, which old log lines have, and of an update that is under way.
    """
    plain = generations.current_plan(policy).env
    copies = [*Path(policy, generations.FOLDER).glob("*"), Path(policy, generations.TRANSACTION, "files")]
    found = set(_OF_A_LOGIN.findall(files.read_text(Path(home, "auth.json")) or ""))
    for folder in (Path(home), *copies):
        variables = parse_env(files.read_text(folder / ".env") or "")
        found |= {value for name, value in variables.items() if name not in plain}
    for path in (path for folder in copies for path in folder.glob(SECRET_FILES)):
        with contextlib.suppress(ValueError):
            found |= set(json.loads(files.read_text(path) or "{}").values())
    return found
