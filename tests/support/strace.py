"""Reads what `strace -f -y` wrote, and tells Hermes's processes from those of its sandboxes."""

import re

STRACE = (
    "strace --seccomp-bpf -f -qq -y -I 1 --pidns-translation -e signal=none -e status=successful"
    " -e trace=/^exec,/^clone,/fork,/^open,/^readlink"
)
_LINE = re.compile(r"(?m)^(\d+) +(\w+)\((.*)\) += (?:\d+ /\* )?(\d+)(?:<(.*)>)?")
_FOLDER_AND_PATH = re.compile(r'(?:\w+<(.*?)>, )?"((?:[^"\\]|\\.)*)"')
_RUNTIME = re.compile(r"/(bwrap|podman|apptainer)$|^/proc/self/fd/")


def used_outside_sandboxes(trace):
    """Each path that was opened, run, or read as a link, as it was named and as the kernel resolved it.

    A sandbox is what descends from a runtime, unless Hermes does: that is its wall.
    """
    parents, runtimes, hermes, used = {}, set(), set(), []
    for pid, call, arguments, result, opened in _LINE.findall(trace):
        if call in ("clone", "clone3", "fork", "vfork"):
            parents[result] = pid
        elif named := call.startswith(("open", "exec", "readlink")) and _FOLDER_AND_PATH.match(arguments):
            path = named[2] if named[2].startswith("/") else f"{named[1] or ''}/{named[2]}"
            used += [(pid, each) for each in (path, opened) if each]
            if call.startswith("exec") and _RUNTIME.search(path):
                runtimes.add(pid)
            if "/site-packages/hermes_cli/" in path:
                hermes.add(pid)

    def line_of(pid):
        return [pid, *line_of(parents[pid])] if pid in parents else [pid]

    runtimes -= {each for pid in hermes for each in line_of(pid)}
    inside = {pid for pid in {pid for pid, _ in used} if runtimes & set(line_of(pid))}
    return {path for pid, path in used if pid not in inside}
