"""What cannot be enforced, or would undo the sandbox, is refused by its key."""

import pytest

from hermes_stacks.errors import InvalidStack
from tests.support.offline import secrets

SERVER = {"backend": "docker", "host": "admin@gw1", "install": {"pypi": "0.19.0"}}
SSH = {"backend": "ssh", "ssh": {"target": "admin@worker"}}
BWRAP = {
    "backend": "bubblewrap",
    "install": {"pypi": None, "version": "0.23.5", "plugin": {"commit": "a" * 40}},
}
OUR_BWRAP = {"backend": "bubblewrap"}


def mount(source, **more):
    return {"mounts": [{"source": source, "target": "/m", **more}]}


@pytest.mark.parametrize(
    ("values", "key"),
    [
        *(
            (mount(path), "mounts[0].source")
            for path in ("/", "/var/run/docker.sock", "/run", "/var/lib", "/proc/1")
        ),
        (mount("/var/lib/hermes-stacks/acme/hermes/memories"), "mounts[0].source"),
        (mount("/var/lib/hermes-stacks/neighbour/workspace"), "mounts[0].source"),
        (mount("/usr/local", writable=True), "mounts[0].source"),
        (mount("/srv/w/data") | {"workspace": "/srv/w"}, "mounts[0].source"),
        (mount("/srv/../etc"), "mounts[0].source"),
        (mount("/srv/a:/b"), "mounts[0].source"),
        (mount("/srv/a", target="/workspace"), "mounts[0].target"),
        ({"image": {"archive": "~nobody-here/i.tar"}}, "image.archive"),
        ({"workspace": "/"}, "workspace.path"),
        ({"workspace": "~", "host": "local"}, "workspace.path"),
        ({"workspace": "~/work"}, "workspace.path"),
        *(
            ({"docker": {"extra_args": [flag]}}, "docker.extra_args[0]")
            for flag in ("--privileged", "--pid=host", "--cap-add=ALL")
        ),
        ({"docker": {"daemon_config": {"hosts": ["tcp://0.0.0.0"]}}}, "docker.daemon_config.hosts"),
        ({"docker": {"daemon": "system", "runtime": "podman"}}, "docker.daemon"),
        ({"docker": {"daemon": "rootless"}, "host": "local"}, "docker.daemon"),
        ({"limits": {"disk": "5GiB"}}, "limits.disk"),
        ({"env": {"X": {"secret": "REGISTRY_PASSWORD"}}, "secrets": secrets("REGISTRY_PASSWORD")}, "env.X"),
        ({"secrets": secrets("TERMINAL_ENV")}, "secrets.TERMINAL_ENV"),
        ({"secrets": secrets("HERMES_MANAGED_DIR")}, "secrets.HERMES_MANAGED_DIR"),
        ({"settings": {"terminal": {"docker_volumes": ["/:/host"]}}}, "settings.terminal.docker_volumes"),
        ({"settings": {"terminal": "local"}}, "settings.terminal"),
        ({"settings": {"approvals": {"mode": "smart"}}}, "settings.approvals.mode"),
        ({"settings": {"TERMINAL_ENV": "local"}}, "settings.TERMINAL_ENV"),
        ({"env": {"T": {"secret": "UNSET"}}}, "env.T"),
        ({"model": {"provider": "openrouter", "name": "m"}}, "model.provider"),
        ({"account": {"name": "admin"}}, "account.name"),
        ({"host": "-oProxyCommand=id"}, "host.address"),
        ({"install": {"pypi": "0.22.6"}}, "install.pypi"),
        ({"bubblewrap": {"cpu_time": "1m"}}, "bubblewrap"),
        ({"backend": "local", "network": "none"}, "network"),
        (OUR_BWRAP | {"install": {"pypi": "0.19.0", "plugin": {"commit": "a" * 40}}}, "install.plugin"),
        (OUR_BWRAP | mount("/data", target="/var/lib/hermes-stacks/acme/workspace/m"), "mounts[0].target"),
        ({"wall": {"show": ["/run/user"]}}, "wall.show[0]"),
        ({"wall": {"show": ["/srv/data"]}, "workspace": "/srv/data/w"}, "wall.show"),
        (
            {"settings": {"skills": {"external_dirs": ["/srv/w/s"]}}, "workspace": "/srv/w"},
            "settings.skills.external_dirs",
        ),
        (BWRAP | {"limits": {"memory": "1GiB"}}, "limits.memory"),
        (BWRAP | {"workspace": {"writable": False}}, "workspace.writable"),
        (BWRAP | {"env": {"GH_TOKEN": "x"}}, "env.GH_TOKEN"),
        ({"backend": "ssh"}, "ssh.target"),
        (SSH | {"ssh": {"target": "admin@worker", "user": "admin"}}, "ssh.user"),
        (SSH | {"network": "none"}, "network"),
        (SSH | {"env": {"LD_PRELOAD": "x"}}, "env.LD_PRELOAD"),
        ({"gateway": {"telegram": {"allowed_users": []}}}, "gateway.telegram"),
        ({"gateway": {"telegram": {"allowed_users": ["*"]}}}, "gateway.telegram.allowed_users[0]"),
        ({"gateway": {"telegram": {"public": True}}}, "gateway.telegram"),
        (
            {"gateway": {"api": {"port": 1}}, "secrets": secrets("API_SERVER_KEY", "SLACK_BOT_TOKEN")},
            "secrets.SLACK_BOT_TOKEN",
        ),
        (
            {"gateway": {"api": {}}, "secrets": secrets("API_SERVER_KEY"), "docker": {"daemon": "system"}},
            "gateway",
        ),
        ({"gateway": {"api": {}}, "secrets": secrets("API_SERVER_KEY"), "host": "local"}, "gateway"),
    ],
    ids=str,
)
def test_refused(load, values, key):
    with pytest.raises(InvalidStack) as refused:
        load(SERVER | values)
    assert key in [problem.key for problem in refused.value.problems]


@pytest.mark.parametrize(
    "values",
    [
        {},
        SSH,
        BWRAP,
        OUR_BWRAP | mount("/data"),
        mount("/data/models"),
        {"settings": {"terminal": {"lifetime_seconds": 60}}},
    ],
    ids=str,
)
def test_their_sound_neighbours_are_accepted(load, values):
    assert load(SERVER | values).stack.dedicated


def test_a_workspace_that_holds_the_projects_keys_is_refused(load, tmp_path):
    with pytest.raises(InvalidStack, match="encryption keys"):
        load({"backend": "docker", "workspace": str(tmp_path)})
    server = {"command": "server", "mounts": [{"source": str(tmp_path), "target": "/mnt/project"}]}
    with pytest.raises(InvalidStack, match=r"mcp.crm.mounts.*encryption keys"):
        load({"backend": "docker", "agent": {"mcp": {"crm": server}}})
