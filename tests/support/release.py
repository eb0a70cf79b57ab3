"""An earlier release at work. Its source is `git archive COMMIT hermes_stacks roles templates`."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "fixtures/released"


@contextmanager
def run_by_release(project, version):
    """Meanwhile the project's commands, and all that they start, are that release's."""
    source, link = project.root.with_name(f"release-{version}"), project.root / "hermes_stacks"
    source.mkdir(exist_ok=True)
    subprocess.run(["tar", "-xf", RELEASED / version / "source.tar.gz", "-C", source], check=True)
    link.symlink_to(source / "hermes_stacks")  # for its playbook's process, which is given no PYTHONPATH
    project.environment["PYTHONPATH"] = str(source)
    try:
        yield
    finally:
        link.unlink()
        del project.environment["PYTHONPATH"]
