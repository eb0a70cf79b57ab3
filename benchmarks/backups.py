"""The memory that backups and restores take, at ten times the usual number of files."""

import os
import subprocess
import time
from pathlib import Path

from tests.lab import start_host
from tests.support import Project, lab_values
from tests.support.project import COMMAND

FILES = 500_000
_TARGET_MB = 500
_FILL = f"""
import os
for number in range({FILES}):
    os.makedirs(folder := f"package-{{number // 5000}}/lib-{{number // 50}}", exist_ok=True)
    with open(f"{{folder}}/module-{{number}}.js", "w") as file:
        file.write(os.urandom(500).hex())
"""
# Ten times a second, the sum over our Python processes and restic.
_WATCH = """
while sleep 0.1; do
    ps -ww -u root -o rss=,args= |
        awk '/[h]ost_agent.server|[r]estic |[-]IS .*backup/ {sum += $1} END {print sum + 0}'
done
"""


def measure(folder: Path) -> None:
    with start_host(prepared=True) as host:
        values = lab_values(host, backend="bubblewrap", backup={"repository": "/srv/backups"})
        project = Project(folder / "backups")
        stack = project.stack("big", values, {"HERMES_BACKUP_PASSWORD": "benchmark"})
        stack.up()
        host.run(f"cd {stack.workspace} && python3", stdin=_FILL, user=stack.account)
        host.run("cat > /run/watch", stdin=_WATCH)
        host.run("systemd-run -p StandardOutput=append:/run/watched sh /run/watch")

        def report(what: str, *command: str) -> None:
            host.run(": > /run/watched")
            began, quiet = time.monotonic(), subprocess.DEVNULL
            run = subprocess.Popen(
                command, cwd=project.root, env=project.environment, stdout=quiet, stderr=quiet
            )
            _, status, usage = os.wait4(run.pid, 0)
            here, there = (
                usage.ru_maxrss / 1000,
                max(map(int, host.run("cat /run/watched").stdout.split())) / 1000,
            )
            assert (status, bool(there)) == (0, True), what
            verdict = "met" if max(here, there) < _TARGET_MB else "MISSED"
            figures = f"{here:.0f} MB here, {there:.0f} MB on the host, {time.monotonic() - began:.0f} s"
            print(f"| {what}, {FILES:,} files | {figures} | | {_TARGET_MB} MB | {verdict} |", flush=True)
            host.run(f"rm -rf {stack.workspace}/.before-restore-*")

        report("`backup`", COMMAND, "backup", "big", "--out", "big.tar")
        report("`restore`", COMMAND, "restore", "big", "big.tar")
        report("A scheduled backup", "ssh", host.name, "sudo systemctl start hermes-stacks.backup.big")
        snapshot = project.json("backups", "big")["big"]["snapshots"][0]["id"]
        report("`restore --snapshot`", COMMAND, "restore", "big", "--snapshot", snapshot)
        assert int(host.run(f"find {stack.workspace} -type f | wc -l").stdout) == FILES
