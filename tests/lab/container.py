"""Fast hosts: systemd-nspawn machines on this machine's kernel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.lab import network, state
from tests.lab.apptainer import PREFIX, apptainer_prefix
from tests.lab.debian import base_image, prepared_image, repository
from tests.lab.host import Host
from tests.lab.identity import new_identity
from tests.lab.packages import DEFAULT_RELEASE, RELEASES
from tests.lab.shell import FILES, LabError, run
from tests.lab.wheels import wheelhouse


@contextmanager
def start_host(
    release: str = DEFAULT_RELEASE,
    *,
    prepared: bool = False,
    apptainer: bool = False,
    lend: Mapping[str, Path] | None = None,
) -> Iterator[Host]:
    """Boot a new Debian host, and delete it afterwards.

    A `prepared` one has every package and Hermes; `apptainer` adds /opt/apptainer; `lend` has
    more of this machine's files, read-only, by their path on the host.
    """
    if release not in RELEASES:
        raise LabError(f"unknown release {release!r}: choose from {', '.join(RELEASES)}")
    with new_identity() as identity:
        image = prepared_image(release) if prepared else base_image(release)
        shared = {"/mnt/lab/apt": repository(release), "/mnt/lab/wheels": wheelhouse(release)}
        shared |= lend or {}
        if apptainer:
            shared[PREFIX] = apptainer_prefix()
        disk = identity.directory / "disk"
        try:
            identity.write_to(_copy_all_but_usr(image, disk))
            launch = [
                *("unshare", "--mount", "sh", str(FILES / "launch-container.sh"), str(image), str(disk)),
                f"--machine={identity.name}",
                f"--network-bridge={network.BRIDGE}",
                *(f"--bind-ro={source}:{target}" for target, source in shared.items()),
                *("sh", "-c", (FILES / "container-init.sh").read_text()),
            ]
            with Host(identity, launch, boot_seconds=120).running() as host:
                yield host
        finally:
            state.remove_files(disk)


def _copy_all_but_usr(image: Path, disk: Path) -> Path:
    # Only /usr, nearly all of the image, is an overlay: container engines cannot keep their layers on one.
    root = disk / "root"
    for directory in (disk, root, root / "usr", disk / "usr", disk / "work"):
        directory.mkdir()
        directory.chmod(0o755)
    run("cp", "--archive", *(entry for entry in image.iterdir() if entry.name != "usr"), root)
    return root
