"""A running host, as tests see it."""

import fcntl
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.lab import cgroups, disks, state
from tests.lab.identity import Identity
from tests.lab.shell import CommandError, LabError

# What a login would set up, without the login: accounts under test are locked and have no shell.
AS_USER = 'cd 2>/dev/null || cd /; [ -d /run/user/$UID ] && export XDG_RUNTIME_DIR=/run/user/$UID; eval "$0"'
JOIN_CGROUPS = 'while read -r group; do echo $$ > "$group/cgroup.procs" || exit; done < "$0"; exec "$@"'
_AT_BOOT = """set -e; cd /etc/systemd/system; (umask 077; cat >> /var/lib/lab-boot)
printf '[Service]\\nType=oneshot\\nExecStart=/bin/bash /var/lib/lab-boot\\n' > lab-boot.service
ln -sf ../lab-boot.service multi-user.target.wants
"""
# The machine's page cache has all other writes: only these disks have one of their own.
_FLUSH = "findmnt -rno SOURCE,TARGET | sed -nE 's,^/dev/(loop[0-9]+|root|nvme0n1) ,,p' | xargs -r sync -f"
# A gateway that was stopped may leave its last word, `running`.
_RUNNING_GATEWAYS = f"""
for state in $(grep -lsw running {{/var/lib/hermes-stacks/*/,/home/*/.}}hermes/{disks.GATEWAY_STATE}); do
    pgrep -u $(stat -c %U $state) -f 'gateway ru[n]' > /dev/null && echo $state
done"""


class Host:
    """A throwaway machine. `ssh NAME` logs in as `admin`, who has passwordless sudo."""

    def __init__(self, identity: Identity, launch: Sequence[str], boot_seconds: int) -> None:
        self.name = identity.name
        self.address = identity.address
        self.key_file = identity.key_file
        self.host_key = identity.host_key
        self._identity = identity
        self._launch = launch
        self._boot_seconds = boot_seconds
        self._console = identity.directory / "console.log"
        self._copies = identity.directory / "snapshots"
        self._process: subprocess.Popen[bytes] | None = None

    def __repr__(self) -> str:
        return f"<Host {self.name} at {self.address}>"

    def run(
        self, command: str, *, user: str = "root", stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a bash command in `user`'s home directory."""
        remote = command
        if user != "root":
            name = shlex.quote(user)
            remote = f'exec setpriv --reuid={name} --regid="$(id -g {name})" --init-groups --reset-env '
            remote += shlex.join(["bash", "-c", AS_USER, command])
        done = self._ssh(self.name, remote, stdin=stdin or "")
        done.args = f"{user}@{self.name}: {command}"
        if check and done.returncode:
            raise CommandError(done.returncode, done.args, done.stdout, done.stderr)
        return done

    def at_boot(self, script: str) -> None:
        """Run a script now and at every boot, for what a boot forgets: /run, routes and transient units."""
        self.run(script)
        self.run(_AT_BOOT, stdin=f"(\n{script}\n)\n")

    def snapshot(self) -> Callable[[], None]:
        """Copy the disk as it is. The result boots the host from that copy, and waits for its gateways."""
        directory = self._identity.directory
        gateways = self.run(f"{_FLUSH}; {_RUNNING_GATEWAYS}", check=False).stdout.split()
        self._copies.mkdir(exist_ok=True)
        copy = self._copies / str(time.monotonic_ns())
        disks.save(directory / "disk", copy, cgroups.frozen(directory))

        def restore() -> None:
            with self.without_power() as root:
                disks.restore(directory / "disk", copy)
                for path in gateways:  # or Hermes takes up its last conversations by itself
                    (root / path[1:]).with_name(".clean_shutdown").touch()
            for user in self.run("ls /var/lib/systemd/linger", check=False).stdout.split():
                self.run("systemctl --user is-system-running --wait", user=user, check=False)
            for path in gateways:
                wait = f"until grep -qsw running {path}; do sleep 0.2; done"
                self.run(f"timeout {self._boot_seconds} bash", stdin=wait)

        return restore

    def reboot(self) -> None:
        """Shut down in order, and return once the next boot has finished."""
        assert self._process
        self.run("systemctl poweroff", check=False)  # The connection may drop before it answers.
        self._process.wait(self._boot_seconds)
        self._stop()
        self._start()

    @contextmanager
    def without_power(self) -> Iterator[Path]:
        """Kill every process at once. Gives the root file system of a container host, and then boots it."""
        self._stop()
        try:
            yield self._identity.directory / "disk/root"
        finally:
            self._start()

    @contextmanager
    def alias(self, name: str) -> Iterator[None]:
        """Have `ssh NAME` reach this host too. A test on another worker that wants the name waits for it."""
        config = self._identity.ssh_config
        draft = self._identity.directory / "alias"
        draft.write_text(config.read_text().replace(f"Host {self.name}", f"Host {name}"))
        with config.parent.with_name(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            path = draft.rename(config.with_stem(name))
            try:
                yield
            finally:
                path.unlink()

    @contextmanager
    def running(self) -> Iterator["Host"]:
        try:
            self._start()
            yield self
        finally:
            self._stop()
            if self._copies.exists():
                state.remove_files(self._copies)

    def _start(self) -> None:
        directory = self._identity.directory
        cgroups.create(f"{directory.parents[1].name}-{self.name}", directory)
        with self._console.open("a") as console:
            self._process = subprocess.Popen(
                ["sh", "-c", JOIN_CGROUPS, directory / cgroups.RECORD, *self._launch],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,  # Ctrl-C is for the tests, which then stop their hosts.
            )
        deadline = time.monotonic() + self._boot_seconds
        while (status := self.run("systemctl is-system-running", check=False)).stdout.strip() not in (
            "running",
            "degraded",
        ):
            if self._process.poll() is not None or time.monotonic() > deadline:
                console_end = self._console.read_text(errors="replace")[-4000:]
                raise LabError(f"{self.name} did not boot: {status.stdout}{status.stderr}\n{console_end}")
            time.sleep(0.1)

    def _stop(self) -> None:
        self._ssh("-O", "exit", self.name)
        if self._process:
            self._process.terminate()
            self._process.wait()
        cgroups.remove(self._identity.directory)

    def _ssh(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        # One shared connection is quick, and survives a test that reconfigures sshd.
        options = {
            "User": "root",
            "BatchMode": "yes",
            "ConnectTimeout": "30",
            "ControlMaster": "auto",
            "ControlPath": self._identity.directory / "control",
            "ControlPersist": "yes",
            "ServerAliveInterval": "20",
        }
        ssh = ["ssh", "-F", str(self._identity.ssh_config), *(f"-o{k}={v}" for k, v in options.items())]
        return subprocess.run(
            [*ssh, *arguments], input=stdin, capture_output=True, text=True, errors="replace", check=False
        )
