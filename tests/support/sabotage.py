"""A way to break a stack, and the check that must notice.

A test module lists its cases as SABOTAGE. tests/proof/test_catalogue.py holds every check to having one.
"""

from contextlib import nullcontext
from dataclasses import dataclass, field
from string import Template

from hermes_stacks.proof.results import CRASHED
from tests.support.seals import unsealed


@dataclass(frozen=True)
class Sabotage:
    check: str
    name: str
    do: str
    """Bash, for root. $home, $policy, $data, $workspace and $account are the stack's; $enter runs as it."""
    undo: str = ""
    saves: str = ""
    """Files that are put back afterwards, or removed if they were not there."""
    finding: str = field(kw_only=True)
    """Words that the finding must have."""
    on_target: bool = False

    def __str__(self):
        return f"{self.check}: {self.name}"

    def assert_caught(self, stack, host, *arguments):
        places = vars(stack) | {"enter": f"runuser -u {stack.account} -- {stack.policy}/enter"}

        def run(script):
            is_sealed = (
                "$home" in script and stack.home == f"{stack.data}/hermes" and self.check != "files.sealed"
            )
            with unsealed(host, stack) if is_sealed else nullcontext():
                host.run("set -e; cd /; " + Template(script).safe_substitute(places))

        each = f"for f in {self.saves}; do saved=/root/saved-$(echo $f | tr / _);"
        if self.saves:
            run(f"{each} [ ! -e $f ] || cp -a $f $saved; done")
        try:
            run(self.do)
            (result,) = stack.prove(self.check, live="--live" in arguments)
        finally:
            if self.undo:
                run(self.undo)
            if self.saves:
                run(f"{each} rm -f $f; [ ! -e $saved ] || mv $saved $f; done")
        assert result["status"] == "failed"
        assert CRASHED not in result["detail"]
        assert self.finding
        assert self.finding in result["detail"]
        assert "its control failed" not in result["detail"]


def policy_edit(guard, change):
    """Arguments of a Sabotage that runs Python on a guard's policy, which it has as `p`."""
    path = f"$policy/{guard}.json"
    program = f"import json; f='{path}'; p=json.load(open(f)); {change}; json.dump(p, open(f, 'w'))"
    return {"do": f'python3 -c "{program}"', "saves": path}
