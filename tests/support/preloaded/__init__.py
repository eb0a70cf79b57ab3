"""A `python` for the lab's tests that has already imported hermes-stacks, Pulumi's SDK and pytest.

One `up` starts Python five times, and the tests would spend a tenth of their time on those imports. So
client.py stands for the interpreter, and has server.py run each program in a fork of itself. The fast tests,
plain `pulumi`, and the tests that install the command, signal it or give it a terminal start the real one.
"""

import atexit
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

_HERE, _PROGRAMS = Path(__file__).parent, Path(sys.executable).parent


@cache
def preloaded_programs():
    """Starts the server, which ends with this process. Returns a folder with `python` and `hermes-stacks`."""
    folder = Path(tempfile.mkdtemp(prefix="preloaded-"))
    atexit.register(shutil.rmtree, folder)
    scripts = {
        "python": f"#!{sys.executable} -IS\n{(_HERE / 'client.py').read_text()}",
        "hermes-stacks": f'#!/bin/sh\nexec {folder}/python {_PROGRAMS}/hermes-stacks "$@"\n',
    }
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    (folder / "ansible-playbook").symlink_to(_PROGRAMS / "ansible-playbook")  # it is looked for beside Python
    command = [sys.executable, "-uP", _HERE / "server.py", folder]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(server.communicate)
    assert server.stdout.readline() == b"ready\n"
    return folder
