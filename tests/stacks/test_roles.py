"""What roles repair and take back, on one host and without the engine."""

import json
import shlex

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.update import snapshot
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from tests.lab import sandbox_archive, start_host

pytestmark = pytest.mark.lab

ACCOUNT = "acme"
DATA = "/srv/acme"
OURS = "localhost/hermes-stacks/sandbox:1"
SESSION = Step("hermes_session", {"account": ACCOUNT})
DOCKER = "docker -H unix://$XDG_RUNTIME_DIR/docker.sock"
# Valid as far as `dockerd --validate` can tell.
REFUSED = {"storage-driver": "no-such-driver"}


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as host:
        # The gap that `gone` leaves is the first free range, and not the account's.
        host.run(f"useradd gone && useradd -m {ACCOUNT} && userdel gone && mkdir {DATA}")
        yield host


def site_of(host):
    return StackHost(Host(address=host.name), ACCOUNT, DATA, "project/acme")


def play(host, *steps):
    return run_steps(site_of(host), steps, "/usr/bin/python3", lambda _: None, root=True)


def state(host, played):
    return site_of(host).call(snapshot.take, played.owned)


def held(played):
    return [item["held"] for item in played.owned if "held" in item]


def rootless(**config):
    return Step("hermes_docker_rootless", {"account": ACCOUNT, "engine": f"{DATA}/engine", "config": config})


def system(**config):
    return Step("hermes_docker_system", {"config": config})


@pytest.fixture(scope="module")
def engines(host):
    podman = Step("hermes_podman", {"account": ACCOUNT})
    return play(host, SESSION, rootless(), podman, system(labels=["run=first"]))


@pytest.mark.tidy
def test_lost_subordinate_ids_come_back_the_same(host, engines):
    before, again = state(host, engines), Step(SESSION.role, SESSION.variables | held(engines)[0])
    (span,) = again.variables["ranges"]["subuid"]
    host.run(f"sed -i /^{ACCOUNT}:/d /etc/subuid /etc/subgid; echo other:{span} >> /etc/subgid")
    assert state(host, engines).items() - before.items() >= {
        (f"{ACCOUNT} in /etc/subuid", "missing"),
        (f"{ACCOUNT} in /etc/subgid", "missing"),
    }
    with pytest.raises(StackError, match=f"lost the ids {span} in /etc/subgid, and other now has"):
        play(host, again)
    host.run("sed -i /^other:/d /etc/subgid")
    assert play(host, again).changed == ["Give the account its subordinate ids"]
    assert state(host, engines) == before


def test_a_daemon_is_restarted_after_an_interrupted_run(host, engines):
    """The files are as a run leaves them that ends before its restart."""
    wanted = {"labels": ["run=second"]}
    own = f"/etc/systemd/user/docker-{ACCOUNT}.json"
    text = json.dumps(json.loads(host.run(f"cat {own}").stdout) | wanted, indent=4, sort_keys=True)
    host.run(f"cat > {own}", stdin=text + "\n")
    host.run("cd /etc/docker; tee daemon.json hermes-stacks-pending.json", stdin=json.dumps(wanted))
    assert "Write the daemon's configuration" not in play(host, rootless(**wanted)).changed
    assert "run=second" in host.run(f"{DOCKER} info", user=ACCOUNT).stdout
    assert (
        play(host, rootless(**wanted), system(**wanted)).changed.count(f"Start docker-{ACCOUNT}.service") == 0
    )
    assert "run=second" in host.run("docker info").stdout


def test_a_refused_configuration_fails_with_the_daemons_reason(host, engines):
    with pytest.raises(StackError, match=r"(?s)no-such-driver.*Docker runs as it did before"):
        play(host, system(**REFUSED))
    host.run("docker info && ! grep no-such-driver /etc/docker/*.json")

    own = next(item for item in engines.owned if item.get("path", "").endswith(".json"))
    good = host.run(f"cat {own['path']}").stdout
    with pytest.raises(StackError, match=r"(?s)no-such-driver.*Check docker.daemon_config"):
        play(host, rootless(**REFUSED))
    host.run(" && ".join([f"cat > {own['path']}", *map(shlex.join, own["reload"])]), stdin=good)
    host.run(f"{DOCKER} info", user=ACCOUNT)


def test_the_image_is_held_by_its_id(host, engines):
    own = {"account": ACCOUNT, "rootless": True, "name": OURS, "archive": str(sandbox_archive())}
    # Root's Docker stands for an engine that others use.
    users = [(ACCOUNT, DOCKER, OURS), (ACCOUNT, "podman", OURS), ("root", "docker", "shared:1")]
    images = [own, own | {"engine": ["podman"]}, own | {"account": "", "rootless": False, "name": "shared:1"}]

    def again(played, count=3):
        pairs = zip(images[:count], held(played), strict=False)
        return play(host, *(Step("hermes_image", image | kept) for image, kept in pairs))

    def move_tag(user, engine, name):
        return host.run(f"tar -cC /etc hostname | {engine} import - {name}", user=user).stdout.strip()

    first = play(host, *(Step("hermes_image", image) for image in images))
    watched = [item for item in first.owned if "argv" in item]

    def seen():
        return [host.run(shlex.join(item["argv"]), check=False).stdout.strip() for item in watched]

    ids = [kept["id"] for kept in held(first)]
    assert seen() == ids
    *_, others = [move_tag(*each) for each in users]
    assert [now == before for now, before in zip(seen(), ids, strict=True)] == [False, False, True]
    second = again(first)
    assert second.changed == ["Put the tag back on the image"] * 2
    assert (held(second), seen()) == (held(first), ids)
    assert host.run("docker images -q --no-trunc shared:1").stdout.strip() == others

    move_tag(*users[0])
    host.run(f"{DOCKER} rmi {ids[0]}", user=ACCOUNT)
    host.run(f"docker rmi {ids[2]}")
    assert seen()[2] == ""
    assert held(again(first, count=1)) == held(first)[:1]


def test_the_disk_goes_back_to_a_smaller_size(host, engines):
    folders = {"workspace": f"{DATA}/workspace"}
    host.run(f"install -d -o {ACCOUNT} {DATA}/workspace && echo kept > {DATA}/workspace/note")
    variables = {"account": ACCOUNT, "data": DATA, "policy": DATA, "size": 128, "folders": folders}
    play(host, Step("hermes_disk", variables))
    script = f"python3 {DATA}/disk.py {ACCOUNT} {DATA}"

    def resize(size):
        refusal = host.run(f"{script} apply {size} {shlex.quote(json.dumps(folders))}", check=False).stderr
        return refusal or host.run(f"{script} describe").stdout.strip()

    identity = f"stat -c '%i %s' {DATA}/disk.img; systemctl show -p InvocationID user@$(id -u {ACCOUNT})"
    before = host.run(identity).stdout
    host.run(f"fallocate -l 256M {DATA}/disk.img; losetup -c $(findmnt -no SOURCE {DATA}/disk)")
    assert resize(128) == "128 MiB for workspace"
    host.run(f"fallocate -l 60M {DATA}/workspace/big")
    assert "do not fit on a disk of 64 MiB" in resize(64)
    assert host.run(identity).stdout == before

    host.run(f"rm {DATA}/workspace/big; head -c 50M /dev/urandom > {DATA}/workspace/big")
    checksums = host.run(f"cksum {DATA}/workspace/*").stdout
    assert resize(64) == "64 MiB for workspace"
    assert host.run(f"cksum {DATA}/workspace/*").stdout == checksums
