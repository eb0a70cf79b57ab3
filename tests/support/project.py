import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import yaml

from hermes_stacks.project.project import Project as StackProject
from hermes_stacks.project.scaffold import init_project
from hermes_stacks.proof.request import Request
from hermes_stacks.proof.run import prove
from hermes_stacks.trees import merge
from tests.lab import HERMES
from tests.support.preloaded import preloaded_programs

COMMAND = str(Path(sys.executable).parent / "hermes-stacks")


def quick_command():
    """In the lab, a `hermes-stacks` that need not import anything."""
    return str(preloaded_programs() / "hermes-stacks") if "HERMES_LAB" in os.environ else COMMAND


def lab_values(host, **values):
    """A dedicated account on a prepared host, with the Hermes that is there."""
    return merge({"host": host.name, "install": {"existing": HERMES, "version": "0.19.0"}}, values)


def checked(done, expect):
    done.text = done.stdout + done.stderr
    assert expect in (None, done.returncode), f"{done.args} exited {done.returncode}:\n{done.text}"
    assert not re.search(r"(?<!\| )Traceback", done.text), done.text  # `logs` may show one of Hermes's
    return done


class Project:
    """A project in a folder of its own. `transcript` is all that was ever printed."""

    def __init__(self, root, **environment):
        self.root = Path(root)
        self._folder = self.root.parent
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("PULUMI_")}
        self.environment |= {"PULUMI_HOME": str(self.root / ".pulumi-home"), **environment}
        self.transcript = ""
        init_project(self.root)
        (self.root / "stacks/Pulumi.dev.yaml").unlink()

    def execute(self, command, *, stdin="", expect=0):
        done = subprocess.run(
            command, cwd=self.root, env=self.environment, input=stdin, capture_output=True, text=True
        )
        self.transcript += done.stdout + done.stderr
        return checked(done, expect)

    def cli(self, *arguments, **options):
        return self.execute([quick_command(), *map(str, arguments)], **options)

    def json(self, *arguments, **options):
        """Each stack's part of the JSON output, by name."""
        rows = json.loads(self.cli(*arguments, "--json", **options).stdout)["stacks"]
        return {row["stack"]: row for row in rows}

    def stack(self, name, values, secrets=None):
        stack = Stack(self, name)
        stack.change(**values)
        for key, value in (secrets or {}).items():
            stack.set_secret(key, value)
        return stack

    def snapshot(self):
        """Copies the folder around the project, which may have a HOME too. The result brings that back."""
        root, environment = self.root, dict(self.environment)
        copy = tempfile.mkdtemp(dir=self._folder.parent)
        subprocess.run(["cp", "-a", f"{self._folder}/.", copy], check=True)

        def restore():
            self.root, self.environment = root, dict(environment)
            shutil.rmtree(self._folder)
            subprocess.run(["cp", "-a", copy, self._folder], check=True)

        return restore

    def stored(self):
        """Every byte in the project: stack files, state, history and logs."""
        return b"".join(path.read_bytes() for path in self.root.rglob("*") if path.is_file())


class Stack:
    def __init__(self, project, name):
        self.project, self.name = project, name
        self.file = project.root / f"stacks/Pulumi.{name}.yaml"
        # Of a dedicated account.
        self.account = f"hermes-{name}"
        self.policy = f"/etc/hermes-stacks/{name}"
        self.data = f"/var/lib/hermes-stacks/{name}"
        self.home, self.workspace = f"{self.data}/hermes", f"{self.data}/workspace"

    def change(self, **values):
        """Merges as a preset does: None unsets."""
        document = yaml.safe_load(self.file.read_text()) if self.file.exists() else {}
        config = {f"hermes:{key}": value for key, value in values.items()}
        self.file.write_text(yaml.safe_dump(merge(document, {"config": config}), allow_unicode=True))

    def set_secret(self, name, value):
        self.project.cli("secret", "set", self.name, name, stdin=value)

    def _json(self, *arguments, **options):
        return self.project.json(*arguments, self.name, **options)[self.name]

    def up(self, *arguments, expect=0):
        return self._json("up", "--yes", *arguments, expect=expect)

    def destroy(self, *arguments, expect=0):
        return self._json("destroy", "--yes", *arguments, expect=expect)

    def drift(self, *arguments, expect=0):
        return self._json("drift", *arguments, expect=expect)

    def status(self, expect=0):
        return self._json("status", expect=expect)

    def verify(self, *arguments, expect=0):
        """The checks, by id."""
        return {check["id"]: check for check in self._json("verify", *arguments, expect=expect)["checks"]}

    def prove(self, check, *, live=False):
        """The results that `verify --only` would give, through the proof's API."""
        project = self.project
        python = patch("sys.executable", str(preloaded_programs() / "python"))
        with patch.dict(os.environ, project.environment, clear=True), chdir(project.root), python:
            request = Request.from_project(StackProject.find(), self.name)
            report = prove(replace(request, only=[check], live=live), lambda _: None)
        project.transcript += json.dumps(report.public)
        assert not report.error
        return report.public["checks"]

    def run(self, script, expect=0):
        return self.project.cli("run", self.name, "--", "bash", "-c", script, expect=expect).stdout

    def pulumi(self, *arguments, fails=False):
        """A failure is 255 on older engines, and 1 on newer ones."""
        script = f'eval "$({shlex.join([COMMAND, "env", self.name])})" && exec pulumi "$@" --non-interactive'
        done = self.project.execute(["sh", "-c", script, "sh", *arguments], expect=None)
        assert done.returncode in ((1, 255) if fails else (0,)), done.text
        return done

    def changed_by_up(self):
        """The kinds of resource that `up` changed, such as {"Generation"}."""
        return {change["resource"].split()[0] for change in self.up()["changes"]}
