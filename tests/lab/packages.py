"""What lab hosts have, and what they can install without a network."""

DEFAULT_RELEASE = "trixie"
PYTHON = {"trixie": "3.13", "bookworm": "3.11"}
RELEASES = tuple(PYTHON)

# On every host. A change here rebuilds the base images.
INSTALLED = (
    "dbus",
    "iproute2",
    "libpam-systemd",
    "openssh-server",
    "procps",
    "python3",
    "python3-apt",
    "sudo",
    "systemd",
    "systemd-sysv",
    "tzdata",
)

# In the hosts' apt repository, with dependencies but not recommendations. A change rebuilds only that.
INSTALLABLE = (
    "acl",
    "apparmor",
    "apparmor-profiles",
    "bubblewrap",
    "ca-certificates",
    "catatonit",
    "crun",
    "curl",
    "dbus-user-session",
    "docker.io",
    "e2fsprogs",
    "fuse-overlayfs",
    "fuse3",
    "git",
    "libatomic1",
    "nftables",
    "passt",
    "podman",
    "python3-venv",
    "rootlesskit",
    "slirp4netns",
    "squashfs-tools",
    "squid",
    "uidmap",
)
INSTALLABLE_ONLY_ON = {"trixie": ("docker-buildx", "docker-cli"), "bookworm": ()}

# Prepared hosts and the virtual machine have all of the above installed, and these too.
VM = ("kmod", "udev")

# In the hosts' wheelhouse. The gateway's API server needs aiohttp; this is the pin in Hermes's extras.
HERMES = ("hermes-agent==0.19.0", "aiohttp==3.14.1")
HERMES_VENV = "/usr/local/lib/lab-hermes"  # in /usr, which hosts share without copying it
WHEELS = (*HERMES, "pip", "setuptools", "wheel")

# In the sandbox image, on top of Debian's essential packages (bash, coreutils and so on).
SANDBOX = ("procps", "python3")


def installable(release: str) -> tuple[str, ...]:
    return INSTALLABLE + INSTALLABLE_ONLY_ON[release]
