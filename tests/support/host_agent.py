"""The host agent's files, as an update writes them into a policy folder."""

import sys

from hermes_stacks import assets
from hermes_stacks.host_agent import bootstrap


def install_script(path, program):
    archive = bootstrap.archive_name(assets.host_agent())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(archive).write_bytes(assets.host_agent())
    path.write_text(bootstrap.script(sys.executable, archive, program))
    path.chmod(0o700)
