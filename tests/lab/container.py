"""Fast hosts: systemd-nspawn machines on this machine's kernel."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.lab import broker, network, state
from tests.lab.apptainer import PREFIX, apptainer_prefix
from tests.lab.conda import MIRROR, conda_mirror
from tests.lab.debian import base_image, prepared_image, repository
from tests.lab.host import Host
from tests.lab.identity import new_identity
from tests.lab.releases import DEFAULT_RELEASE, release_named
from tests.lab.shell import FILES, LabError, run
from tests.lab.wheels import apprise_wheels, broker_wheels, wheelhouse


@contextmanager
def start_host(
    release: str = DEFAULT_RELEASE,
    *,
    prepared: bool = False,
    apptainer: bool = False,
    lend: Mapping[str, Path] | None = None,
) -> Iterator[Host]:
    """Boot a new Debian host or stand-in, and delete it afterwards.

    A `prepared` one has every package, Hermes and mitmproxy; `apptainer` adds /opt/apptainer; `lend` has
    more of this machine's files, read-only, by their path on the host.
    """
    system = release_named(release)
    if prepared and system.suite != DEFAULT_RELEASE:
        raise LabError(f"there is no prepared image of {release}")
    with new_identity() as identity:
        image = prepared_image() if prepared else base_image(system.suite)
        shared = {"/mnt/lab/apt": repository(system.suite), "/mnt/lab/wheels": wheelhouse()}
        if system.suite != DEFAULT_RELEASE:  # whose own Python suits Hermes
            shared[MIRROR] = conda_mirror()
        shared["/mnt/lab/broker-wheels"] = broker_wheels()
        shared["/mnt/lab/apprise-wheels"] = apprise_wheels()
        if prepared:
            shared[broker.PREFIX] = broker.installed_broker()
        shared |= lend or {}
        if apptainer:
            shared[PREFIX] = apptainer_prefix()
        disk = identity.directory / "disk"
        try:
            identity.write_to(_copy_all_but_usr(image, disk))
            pip = disk / "root/etc/pip.conf"
            pip.write_text(f"{pip.read_text().rstrip()} /mnt/lab/broker-wheels /mnt/lab/apprise-wheels\n")
            (disk / "root/etc/conda").mkdir()
            (disk / "root/etc/conda/.condarc").write_text(f"channel_alias: file://{MIRROR}\n")
            launch = [
                *("unshare", "--mount", "sh", str(FILES / "launch-container.sh"), str(image), str(disk)),
                f"--machine={identity.name}",
                f"--network-bridge={network.BRIDGE}",
                *(f"--bind-ro={source}:{target}" for target, source in shared.items()),
                *("sh", "-c", (FILES / "container-init.sh").read_text()),
            ]
            with Host(identity, launch, boot_seconds=120).running() as host:
                for script in system.scripts:
                    host.run((FILES / script).read_text())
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
