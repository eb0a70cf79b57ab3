"""The benchmark's Docker stack, as one would write it for pyinfra. DATA holds copies of the stack's files."""

import os
from pathlib import Path

from pyinfra import host
from pyinfra.facts.server import Command
from pyinfra.operations import apt, files, server, systemd

ACCOUNT, DATA, POLICY = "hermes-bench", "/var/lib/hermes-stacks/bench", "/etc/hermes-stacks/bench"

apt.packages(packages=["docker.io", "docker-cli"])
systemd.service(service="docker.service", running=True, enabled=True)
server.user(
    user=ACCOUNT, home=f"{DATA}/account", shell="/usr/sbin/nologin", groups=["docker"], ensure_home=False
)
for path, user, mode in [
    (DATA, "root", "750"),
    (POLICY, "root", "750"),
    (f"{DATA}/account", ACCOUNT, "700"),
    (f"{DATA}/tmp", ACCOUNT, "700"),
    (f"{DATA}/workspace", ACCOUNT, "750"),
    (f"{DATA}/hermes", ACCOUNT, "700"),
]:
    files.directory(path=path, user=user, group=ACCOUNT, mode=mode)
for copy in (copies := Path(os.environ["DATA"])).rglob("*"):
    if copy.is_file():
        mode = "750" if copy.name in ("enter", "docker") else "640"
        files.put(src=str(copy), dest=f"/{copy.relative_to(copies)}", user="root", group=ACCOUNT, mode=mode)
assert host.get_fact(Command, command="docker images -q localhost/hermes-stacks/sandbox")
