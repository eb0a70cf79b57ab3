import json
import subprocess
import sys

import pytest

from hermes_stacks.plan.planner import make_plan
from hermes_stacks.spec.layout import with_home
from tests.support.host_agent import install_script
from tests.support.offline import secrets

# Answers from the file beside it, by the first word that it has there. Otherwise it reports its call.
STUB = f"""#!{sys.executable} -IS
import json, os, sys
answers = json.load(open(sys.argv[0] + ".json"))
for word in (word for word in sys.argv[1:] if word in answers):
    print(answers[word])
    sys.exit()
print(json.dumps({{"arguments": sys.argv[1:], "environment": dict(os.environ), "folder": os.getcwd()}}))
"""


class Guarded:
    """A stack's guard, run as Hermes runs it, before a stub of the real program."""

    def __init__(self, plan, root, name, program):
        self.root, self.name, self.program = root, name, root / "bin" / program
        self.policy = with_home(plan.policy_files[f"{name}.json"]["data"], str(root))
        self.home = self.policy["home"]
        first = f"{root}/policy:" if plan.sandbox.on_path else ""
        self.environment = {
            "PATH": f"{first}{root}/bin:/usr/bin:/bin",
            "OPENAI_API_KEY": "k",
            **plan.env,
        }
        install_script(script := root / "policy" / name, plan.policy_files[name]["script"])
        # These tests have no business in this machine's journal.
        quiet = "import syslog; syslog.syslog = lambda *_: None\nmain()"
        script.write_text(script.read_text().replace("main()", quiet))
        self.write(f"policy/{name}.json", json.dumps(self.policy))
        self.write(self.program, STUB)
        self.write(f"{self.home}/.env", 'CLIENT="a\\\\b \\"SeCrEt\\""\n')
        self.write(f"{self.home}/skills/one", "")
        self.write(f"{self.home}/state.db", "")
        self.answers({})

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        (self.root / name).chmod(0o700)

    def answers(self, by_word):
        self.write(f"{self.program}.json", json.dumps(by_word))

    def __call__(self, *arguments):
        command = [self.root / "policy" / self.name, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def passed_on(self, *arguments):
        done = self(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    @property
    def log(self):
        path = self.root / self.home / "logs/errors.log"
        return path.read_text() if path.exists() else ""


@pytest.fixture
def guarded(load, tmp_path):
    def guarded(name, program=None, **values):
        values |= {"env": {"REGION": "north", "TOKEN": {"secret": "CLIENT"}}, "secrets": secrets("CLIENT")}
        values["private_networks"] = "unfiltered"  # a stub has no namespace; see tests/stacks/test_network.py
        return Guarded(make_plan(load(values)), tmp_path, name, program or name)

    return guarded
