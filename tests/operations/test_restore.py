"""A restore that fails at each of its calls, without a host."""

from itertools import count
from pathlib import Path
from types import SimpleNamespace

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.backup.backup_names import HALF_RESTORED, RESTORE_JOURNAL
from hermes_stacks.operations.backup import save
from hermes_stacks.operations.deployed import DeployedStack
from hermes_stacks.operations.restore import restore
from tests.support.hostless import LOSSES, VALUES, failing_at


@LOSSES
def test_after_a_failure_at_any_call_all_is_restored_or_nothing_and_the_message_says_which(
    stack, tmp_path, is_done
):
    plan = stack.plan(VALUES)
    files = [stack.hermes_home / "memories/MEMORY.md", Path(plan.workspace, "note")]

    def deployed():
        return DeployedStack(SimpleNamespace(name="project"), plan.context)

    def write(text):
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)

    write("saved")
    save(deployed(), tmp_path / "backup.tar")
    in_force, outcomes = stack.in_force(), {}
    for point in count():
        write("live")
        with failing_at(point, is_done) as made:
            try:
                restore(deployed(), tmp_path / "backup.tar", "acme", lambda _: None)
                error = ""
            except StackError as failure:
                error = str(failure)
        (text,) = {file.read_text() for file in files}
        assert "NOT known" in error or text == ("live" if error else "saved"), made
        assert [
            name for name in (HALF_RESTORED, RESTORE_JOURNAL) if Path(stack.site.policy, name).exists()
        ] == []
        assert list(stack.home.rglob(".restoring-*")) == []
        assert stack.in_force() == in_force
        if point >= len(made):
            break
        outcomes[made[point]] = text, error.rpartition("\n")[2]
    for name in ("begin", "stage", "swap"):
        assert outcomes[name] == ("live", "Nothing was restored.")
    assert outcomes["commit"][0] == ("saved" if is_done else "live")
    assert "NOT known" in outcomes["commit"][1]
