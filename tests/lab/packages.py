"""What lab hosts have, and what they can install without a network."""

# Hermes runs on this everywhere: it is trixie's Python, and the one that hermes-stacks brings to the others.
PYTHON = "3.13"
FORKY_PYTHON = "3.14"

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
LIKE_UBUNTU = ("systemd-resolved", "ufw")
INSTALLED_ONLY_ON = {
    "trixie": (),
    "forky": (*LIKE_UBUNTU, "login", "mount", "passwd", "rust-coreutils", "sudo-rs"),
    "bullseye": ("usrmerge",),
}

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
    "podman",
    "python3-venv",
    "rootlesskit",
    "slirp4netns",
    "squashfs-tools",
    "squid",
    "uidmap",
)
INSTALLABLE_ONLY_ON = {
    "trixie": ("docker-buildx", "docker-cli", "passt"),
    "forky": ("docker-buildx", "docker-cli", "passt"),
    "bullseye": (),
}
# In the repository too, but not on prepared hosts.
ON_REQUEST = {
    "trixie": (*LIKE_UBUNTU, "dbus-broker", "libnss-resolve", "nscd", "restic", "caddy"),
    "forky": ("libnss-resolve", "restic"),
    "bullseye": ("restic",),
}

# Prepared hosts and the virtual machine have all of the above installed, and these too.
VM = ("kmod", "udev")

# In the hosts' wheelhouse. The gateway's API server needs aiohttp; this is the pin in Hermes's extras.
HERMES = ("hermes-agent==0.19.0", "aiohttp==3.14.1")
HERMES_VENV = "/usr/local/lib/lab-hermes"  # in /usr, which hosts share without copying it
WHEELS = ("pip", "setuptools", "wheel")  # beside what is locked

# In the sandbox image, on top of Debian's essential packages (bash, coreutils and so on).
SANDBOX = ("procps", "python3")


def installed(suite: str) -> tuple[str, ...]:
    return INSTALLED + INSTALLED_ONLY_ON[suite]


def installable(suite: str) -> tuple[str, ...]:
    return INSTALLABLE + INSTALLABLE_ONLY_ON[suite]
