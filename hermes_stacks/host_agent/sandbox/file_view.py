"""Builds the files that a bwrap sandbox sees. It starts empty, and has only what is added to it."""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Iterable
from pathlib import Path

_PROGRAMS = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /sys/devices/system/cpu"
_PACKAGE_DATA = "/var/lib/dpkg /var/lib/rpm /var/lib/texmf /var/lib/ghostscript /var/cache/fontconfig"
# What programs need of /etc. None of it holds a secret, as pip.conf, gitconfig or profile.d may.
_OF_ETC = """
    alternatives nsswitch.conf hosts host.conf resolv.conf gai.conf services
    protocols localtime timezone os-release debian_version redhat-release mime.types magic terminfo inputrc
    ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf
    pki/ca-trust/extracted crypto-policies ca-certificates/extracted ssh/ssh_known_hosts
    fonts texmf papersize groff manpath.config xml libreoffice ImageMagick-* python3* perl java* R
"""
# useradd and ldconfig replace these often, and never write in place, so a mount would be no fresher.
_REPLACED = ("/etc/passwd", "/etc/group", "/etc/ld.so.cache")


class FileView:
    """The mounts of a bwrap sandbox, as its arguments. Each mount covers the ones before it."""

    def __init__(self) -> None:
        self.arguments: list[str] = []
        self.files: list[str | Path] = []
        """The single files that are mounted, or mounted on."""
        self.copies: list[int] = []
        self._steps: list[tuple[Path, bool]] = []
        self._links: set[Path] = set()

    def shows(self, path: Path) -> bool:
        return next((shown for above, shown in reversed(self._steps) if path.is_relative_to(above)), False)

    def _mount(self, source: str | Path, target: Path, *, writable: bool) -> None:
        self.arguments += ["--bind" if writable else "--ro-bind", str(source), str(target)]
        self.files += [] if os.path.isdir(source) else [source, target]

    def _link(self, path: Path) -> None:
        if not (self.shows(path) or path in self._links):
            self._links.add(path)
            self.arguments += ["--symlink", os.readlink(path), str(path)]

    def real(self, name: str | Path) -> Path:
        """Resolves a path, and adds each link on the way, so that the name means the same inside."""
        path, rest, hops = Path("/"), list(Path(name).parts[1:]), 0
        while rest:
            path = Path(os.path.normpath(path / rest.pop(0)))
            if os.path.islink(path) and (hops := hops + 1) < 40:
                self._link(path)
                rest[:0] = (path.parent / os.readlink(path)).parts[1:]
                path = Path("/")
        return path

    def show(self, *names: str | Path) -> None:
        """Adds those of the paths that exist, read-only and in their own places."""
        for name in filter(os.path.exists, names):
            if not self.shows(path := self.real(name)):
                self.pin(path, writable=False)

    def copy(self, *names: str) -> None:
        """Adds a copy of each file that exists. bwrap reads it from a descriptor, which it closes."""
        for name in filter(os.path.exists, names):
            if not self.shows(path := self.real(name)):
                os.set_inheritable(descriptor := os.open(path, os.O_RDONLY), True)
                self.arguments += ["--file", str(descriptor), str(path)]
                self.copies.append(descriptor)
                self._steps.append((path, True))

    def pin(self, path: Path, *, writable: bool) -> None:
        """Mounts a path on itself, after which nothing inside can rename or replace it."""
        self._mount(path, path, writable=writable)
        self._steps.append((path, True))

    def empty(self, *folders: str | Path) -> None:
        """Mounts an empty tmpfs on each folder."""
        for folder in map(self.real, folders):
            self.arguments += ["--tmpfs", str(folder)]
            self._steps.append((folder, False))
            self._links = {link for link in self._links if not link.is_relative_to(folder)}

    def hide(self, *names: str | Path) -> None:
        for path in (Path(os.path.realpath(name)) for name in names):
            if self.shows(path) and os.path.isdir(path):
                self.empty(path)
            elif self.shows(path) and os.path.exists(path):
                self._mount(os.devnull, path, writable=False)

    def bind(self, source: str | Path, target: str | Path, writable: bool) -> None:
        """Mounts the source at the target.

        A mount point cannot be made in a read-only folder, so a folder that lacks it is built anew.
        """
        place = self.real(target)
        if self.shows(place) and not os.path.exists(place):
            folder = next(above for above in place.parents if os.path.exists(above))
            self.empty(folder)
            for entry in sorted(folder.iterdir()):
                self._link(entry) if entry.is_symlink() else self.show(entry)
        self._mount(source, place, writable=writable)
        self._steps.append((place, False))  # what is there is no longer the host's own

    def hide_sockets(self) -> None:
        """Hides the sockets that the host's services have in the folders that are shown."""
        listed = socket_files(os.fsdecode(Path("/proc/net/unix").read_bytes()))
        self.hide(*(path for path in sorted(listed) if os.path.exists(path) and Path(path).is_socket()))


def socket_files(listing: str) -> set[str]:
    """Lists the paths in /proc/net/unix."""
    rows = (line.split(" /", 1) for line in listing.split("\n"))
    return {"/" + row[1] for row in rows if len(row) == 2 and "@" not in row[0]}


def program_folders(prefixes: Iterable[str]) -> list[str]:
    """Lists what a program needs of its prefixes. One that is no virtual environment may hold much else."""
    whole = [prefix for prefix in prefixes if os.path.exists(f"{prefix}/pyvenv.cfg")]
    return whole + [f"{prefix}/{name}" for prefix in prefixes for name in ("bin", "lib", "lib64", "ssl")]


def system_view(*, nests: bool = False) -> FileView:
    """Returns a view of the system's programs, with its own /dev, /proc, /run and /tmp.

    `nests` lets bwrap run in it.
    """
    view = FileView()
    view.arguments += ["--dev", "/dev", "--proc", "/proc"]
    if os.getuid() == 0 and not nests:  # root needs no capability to set the kernel's parameters
        view.arguments += ["--ro-bind", "/proc/sys", "/proc/sys"]
    view.empty("/run", "/tmp", "/var/tmp")
    view.show(*_PROGRAMS.split(), *_PACKAGE_DATA.split())
    view.show(*(path for name in _OF_ETC.split() for path in sorted(glob.glob(f"/etc/{name}"))))
    view.copy(*_REPLACED)
    view.hide("/usr/local/etc", "/usr/local/src", "/usr/src")
    view.show(*program_folders([sys.base_prefix]), sys.executable)  # which runs our own scripts inside
    return view
