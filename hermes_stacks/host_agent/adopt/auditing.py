"""Gathers an audit's facts on the host.

Hermes writes to any home that it starts on, so it gets a stand-in.
"""

from __future__ import annotations

import grp
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hermes_stacks.host_agent.adopt import existing, readers
from hermes_stacks.host_agent.archive_path import running_archive
from hermes_stacks.host_agent.in_hermes.adapters import CREDENTIALS
from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.system import processes
from hermes_stacks.host_agent.system.deletion import remove_tree

_STAND_IN_HAS = ("config.yaml", ".env", ".op.env", "gateway.json")
_PRIVATE = ("config.y*", ".env[-_~]*", "state.db*", "sessions/*.json*", "backups/*", "state-snapshots/*")
_USERS_KEYS = (".ssh/id_*[!b]", ".aws/credentials", ".git-credentials", ".netrc", ".config/gh/hosts.yml")
_OF_SYSTEMD = ("INVOCATION_ID", "NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
_THROWAWAY = {"TERMINAL_CONTAINER_PERSISTENT": "false", "TERMINAL_DOCKER_PERSIST_ACROSS_PROCESSES": "false"}
_DRIVER = "host_agent.in_hermes.driver"
_SECONDS, _MOST_PROBED = 300, 30
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
# A mount may show a file of the host under any name, so each ending of its path is tried below each mount.
_PROBE = r"""
echo "uid $(id -u)"
echo "boot $(cat /proc/sys/kernel/random/boot_id 2>/dev/null)"
for kind in mnt pid net; do echo "$kind $(readlink /proc/self/ns/$kind)"; done
while read -r key value; do
  case $key in CapEff: | NoNewPrivs:) echo "${key%:} $value" ;; esac
done 2>/dev/null </proc/self/status
while read -r device _; do echo "route $device"; done 2>/dev/null </proc/net/route
echo variables $(compgen -e)
mounts=("")
while read -r _ _ _ _ at _; do
  case $at in /proc | /proc/* | /sys | /sys/* | /dev | /dev/* | /) continue ;; esac
  mounts+=("$(printf %b "${at//\\/\\0}")")
done 2>/dev/null </proc/self/mountinfo
for rest; do
  while :; do
    for at in "${mounts[@]}"; do
      if [ -S "$at$rest" ] && [ -w "$at$rest" ]; then echo "socket $(ls -dLi "$at$rest")"; fi
      if [ -f "$at$rest" ] && [ -r "$at$rest" ]; then echo "file $(cksum <"$at$rest")"; fi
    done
    [ -n "$rest" ] || break
    rest=${rest#/}; case $rest in */*) rest=/${rest#*/} ;; *) rest= ;; esac
  done
done 2>/dev/null | sort -u
echo "end 1"
"""


def _files(paths: list[Path]) -> list[Path]:
    found = (each for path in paths for each in (path.rglob("*") if path.is_dir() else [path]))
    return [path for path in found if path.is_file() and path.stat().st_size][:200]


def _credentials(home: Path) -> list[Path]:
    return _files([path for each in CREDENTIALS for path in home.glob(each) if path.name != ".env.example"])


def _facts(output: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in output.splitlines():
        key, _, value = line.strip().partition(" ")
        found.setdefault(key, []).append(value.strip())
    return found


class _Probe:
    """A script that reports what a sandbox can reach.

    As a control it also runs on the host, where it must find all that it looks for.
    """

    def __init__(self, home: Path) -> None:
        own = [home / "config.yaml", *_credentials(home)[:_MOST_PROBED]]
        keys = [path for pattern in _USERS_KEYS for path in Path.home().glob(pattern)]
        self.files = [path for path in _files(own + keys) if os.access(path, os.R_OK)]
        runtimes = (Path("/run"), Path(f"/run/user/{os.getuid()}"))
        sockets = (folder / name for folder in runtimes for name in ("docker.sock", "podman/podman.sock"))
        self.sockets = [path for path in sockets if os.path.exists(path)]
        paths = {str(each) for path in self.files + self.sockets for each in (path, path.resolve())}
        self.command = ["bash", "-c", _PROBE, "probe", *sorted(paths)]

    def read(self, answer: dict[str, Any]) -> dict[str, Any]:
        if "unknown" in answer:
            return answer
        inside, outside = _facts(answer["output"]), _facts(processes.run(self.command).stdout)
        sums = {path: " ".join(processes.run(["cksum", str(path)]).stdout.split()[:2]) for path in self.files}
        if not all({"uid", "variables", "end"} <= facts.keys() for facts in (inside, outside)):
            return {"unknown": "the probe did not run to its end"}
        if not set(sums.values()) <= set(outside.get("file", [])) or "file" not in inside:
            return {"unknown": "the probe missed a file that it can read"}
        is_remote = answer["kind"].startswith("SSH")
        if not (is_remote or inside["pid"][0] or answer["kind"].startswith("Local")):
            return {"unknown": "the sandbox did not name its namespaces"}
        # Namespaces have the same numbers on every machine. An engine may be on another one, as on a Mac.
        is_comparable = not is_remote or inside["boot"] == outside["boot"] != [""]
        shares = [key for key in ("mnt", "pid", "net", "uid") if inside[key] == outside[key]]
        shares += ["pid"] * (inside["pid"] == [_FIRST_PID_NAMESPACE])
        reached = [line.split(None, 1) for line in inside.get("socket", [])]
        inodes = {str(path.stat().st_ino) for path in self.sockets}
        return {
            "kind": answer["kind"],
            "uid": inside["uid"][0],
            "shares": shares if is_comparable else [],
            "capabilities": inside.get("CapEff", [""])[0],
            "no_new_privileges": inside.get("NoNewPrivs") == ["1"],
            "has_network": bool(set(inside.get("route", ["?"])) - {"Iface", "lo"}),
            "variables": inside["variables"][0].split(),
            "files": [str(path) for path, checksum in sums.items() if checksum in inside["file"]],
            "sockets": [at for inode, at in reached if inode in inodes or re.search("docker|podman", at)],
        }


def _fill_stand_in(stand_in: Path, home: Path) -> None:
    for name in (name for name in _STAND_IN_HAS if (home / name).is_file()):
        shutil.copyfile(home / name, stand_in / name)
    if (home / "plugins").is_dir():  # a backend or a platform may be one
        unneeded = shutil.ignore_patterns(".git", "node_modules", ".venv", "venv")
        shutil.copytree(
            home / "plugins", stand_in / "plugins", ignore=unneeded, ignore_dangling_symlinks=True
        )


def _ask_hermes(home: Path, hermes: dict[str, str], arguments: list[Any]) -> dict[str, Any]:
    # In memory where the system has such a folder, since .env is among the copies.
    scratch = tempfile.mkdtemp(prefix="audit-", dir="/dev/shm" if os.path.isdir("/dev/shm") else None)
    environment = existing.gateway_of(home)["environment"] or os.environ
    environment = {name: value for name, value in environment.items() if name not in _OF_SYSTEMD}
    environment.update(HERMES_HOME=f"{scratch}/home", HERMES_DISABLE_LAZY_INSTALLS="1")
    environment.update(XDG_CACHE_HOME=f"{scratch}/cache", HERMES_GATEWAY_LOCK_DIR=f"{scratch}/locks")
    start = {
        "task": f"audit-{secrets.token_hex(4)}",
        "scratch": scratch,
        "discard": [],
        "variables": _THROWAWAY,
    }
    request = ["inspect", [{**start, "version": hermes["version"], "source": hermes["source"]}, *arguments]]
    try:
        os.mkdir(environment["HERMES_HOME"])
        _fill_stand_in(Path(environment["HERMES_HOME"]), home)
        agent = shutil.copyfile(running_archive(), f"{scratch}/agent.pyz")
        done = subprocess.run(
            [hermes["python"], "-IB", agent, _DRIVER], input=json.dumps(request), capture_output=True,
            text=True, env=environment, cwd=scratch, timeout=_SECONDS, start_new_session=True,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise Refused(f"Hermes gave no answer in {_SECONDS} seconds.") from None
    finally:
        remove_tree(scratch)
    answer = json.loads(done.stdout.strip().rpartition("\n")[2] or '{"error": "no answer"}')
    if "error" in answer:  # only its kind, since the text may have a secret in it
        raise Refused(f"Hermes does not start with these settings ({answer['error'].split(':')[0]}).")
    return dict(answer["result"])


def _listeners(home: Path, gateway: dict[str, Any]) -> dict[str, Any]:
    """Lists the TCP addresses on which this home's Hermes processes and their descendants listen."""
    if not shutil.which("ss") or (done := processes.run(["ss", "-Hltnp"])).returncode:
        return {"unknown": "the host has no working `ss`"}
    if gateway["runs"] and not gateway["pid"]:
        return {"unknown": "the gateway's process cannot be seen"}
    roots = {pid for pid in existing.open_in(home) if "hermes" in processes.read(pid, "cmdline")}

    def is_of_hermes(pid: str) -> bool:
        parent = re.search(r"PPid:\s(\d+)", processes.read(pid, "status"))
        return pid in roots or pid == gateway["pid"] or bool(parent and is_of_hermes(parent[1]))

    rows = (row for row in done.stdout.splitlines() if any(map(is_of_hermes, re.findall(r"pid=(\d+)", row))))
    return {"addresses": sorted({row.split()[3] for row in rows})}


def _is_older_than_its_files(home: Path, pid: str) -> bool:
    changed = [path.stat().st_mtime for path in (home / "config.yaml", home / ".env") if path.exists()]
    return bool(pid) and any(time > (home / "gateway.lock").stat().st_mtime for time in changed)


def examine(user: str | None, path: str, hermes: dict[str, str], platforms: list[str]) -> Any:
    """Audits a home. Returns `Inspection.findings`, together with what is seen from outside Hermes."""
    home = existing.enter(user, path)
    probe, gateway = _Probe(home), existing.gateway_of(home)
    command = shlex.join([*probe.command, "/etc/passwd"])  # a file that every sandbox can read
    found = _ask_hermes(home, hermes, [platforms, command])
    settings = [path for path in (home, home / "config.yaml", home / ".env") if path.exists()]
    copies = [path for pattern in _PRIVATE for path in sorted(home.glob(pattern))[-_MOST_PROBED:]]
    readable = _credentials(home) + _files(copies)
    readable += Path.home().glob("hermes-backup-*.zip")
    return found | {
        "sandbox": probe.read(found["sandbox"]),
        "listeners": _listeners(home, gateway),
        "readers": {str(path): readers.others_who_can(readers.READ, path) for path in readable},
        "writers": {str(path): readers.others_who_can(readers.WRITE, path) for path in settings},
        "is_root": os.getuid() == 0,
        "has_sudo": bool(shutil.which("sudo")) and "NOPASSWD" in processes.run(["sudo", "-n", "-l"]).stdout,
        "groups": [group.gr_name for group in grp.getgrall() if group.gr_gid in os.getgroups()],
        "is_stale": (home / "gateway.lock").exists() and _is_older_than_its_files(home, gateway["pid"]),
        "managed": [str(path) for path in Path("/etc/hermes").glob("*") if path.name in _STAND_IN_HAS],
    }
