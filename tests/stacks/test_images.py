"""Pulls and builds from a real registry with TLS and a login, for accounts that cannot reach it."""

import base64
import shlex

import pytest

from tests.lab import start_host
from tests.lab.apptainer import PREFIX
from tests.lab.registry import LOGIN, PASSWORD, USERNAME, start_registry
from tests.support import lab_values

pytestmark = pytest.mark.lab

BUILDER = "hermes_stacks_builder"
# The login, as it is and as engines store it.
TRACES = ("SeCrEt", base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode())
# Prints whose processes have the password in their environment or their arguments.
WATCH = """
import pathlib, pwd, time
proc = pathlib.Path("/proc")
while not time.sleep(0.5):
    for path in (*proc.glob("[0-9]*/environ"), *proc.glob("[0-9]*/cmdline")):
        try:
            if b"SeCrEt" in path.read_bytes():
                uid = int(path.with_name("status").read_text().split("Uid:")[1].split()[0])
                print(path.name, pwd.getpwuid(uid).pw_name, flush=True)
        except OSError:
            pass
"""


@pytest.fixture(scope="module")
def registry():
    with start_registry() as started:
        yield started


@pytest.fixture(scope="module")
def host(registry):
    with start_host(prepared=True, apptainer=True) as started:
        registry.introduce_to(started)
        started.run("cat > /srv/watch.py", stdin=WATCH)
        started.at_boot("systemd-run -p StandardOutput=append:/srv/seen python3 /srv/watch.py")
        yield started


@pytest.fixture(autouse=True)
def the_login_reaches_no_agent_and_rests_nowhere(shared_project, host):
    yield
    host.run(
        "bash", stdin="CONTROL=SeCrEt sleep 60 & until grep -q root /srv/seen; do sleep 0.1; done; kill $!"
    )
    assert set(host.run("cat /srv/seen").stdout.splitlines()) - {f"environ {BUILDER}"} == {"environ root"}
    patterns = " ".join(f"-e {trace}" for trace in TRACES)
    places = "/etc /home /root /run /tmp /dev/shm /var/log /var/tmp /var/lib/hermes*"
    search = f"grep -rlsF -D skip {patterns} --exclude-dir=engine {places}"
    assert host.run(search, check=False).stdout == ""
    assert host.run(f"ls -A /var/lib/{BUILDER}; pgrep -u {BUILDER}; find /etc -type p").stdout == ""
    for trace in TRACES:
        assert trace not in shared_project.transcript
        assert trace.encode() not in shared_project.stored()


def closed(host, image, **values):
    account = {"egress": {"allow": []}}
    return lab_values(
        host, **{"backend": "docker", "limits": "unlimited", "account": account} | values, image=image
    )


def build_from(project, name, registry):
    """Its one step notes which of the host's users is root to it, and tries the registry."""
    folder = project.root / "images" / name
    folder.mkdir()
    (folder / "step").write_text("#!/bin/bash\ncat /proc/self/uid_map > /built; : <> /dev/tcp/$1/443\n")
    (folder / "step").chmod(0o755)
    base = f"FROM {registry.name}/python:3.12-slim AS base\n"
    (folder / "Dockerfile").write_text(f"{base}FROM base\nCOPY step /\nRUN /step {registry.address}\n")
    return {"build": f"images/{name}"}


def assert_out_of_reach(host, stack, registry):
    request = ["curl", "-sS", f"https://{registry.name}/v2/"]
    host.run(shlex.join(request))
    for more, words in (([], "403"), (["--noproxy", "*"], "connect")):
        command = shlex.join([f"{stack.policy}/enter", *request, *more])
        assert words in host.run(command, user=stack.account, check=False).stderr


@pytest.fixture(scope="module")
def pulled(shared_project, host, registry):
    """A stack that had a wrong password at first."""
    values = closed(host, f"{registry.name}/python@{registry.digest}")
    stack = shared_project.stack("pull", values, LOGIN | {"REGISTRY_PASSWORD": "wrong SeCrEt"})
    stack.refusal = stack.up(expect=1)["error"]
    stack.set_secret("REGISTRY_PASSWORD", PASSWORD)
    stack.result = stack.up()
    return stack


@pytest.mark.tidy
def test_a_wrong_login_is_named_and_the_right_one_pulls_by_digest(pulled, host, registry):
    assert "cannot be pulled. Check its name, and the secrets REGISTRY_USERNAME" in pulled.refusal
    assert {check["status"] for check in pulled.result["checks"]} == {"passed"}
    assert_out_of_reach(host, pulled, registry)


def test_the_builder_builds_from_a_private_base_and_a_mirror(shared_project, pulled, host, registry):
    image = build_from(shared_project, "own", registry)
    with (shared_project.root / image["build"] / "Dockerfile").open("a") as dockerfile:
        dockerfile.write("COPY --from=python:3.12-slim /etc/debian_version /mirrored\n")
    with start_registry(login=False) as mirror:
        mirror.introduce_to(host)
        # Should the mirror fail, Docker Hub's name leads to it too, and nowhere else.
        host.run(f"echo {mirror.address} registry-1.docker.io >> /etc/hosts")
        docker = {"daemon_config": {"registry-mirrors": [f"https://{mirror.name}"]}}
        stack = shared_project.stack("pull", closed(host, image, docker=docker))
        stack.up()
        assert "/v2/library/python/manifests/" in mirror.log
    builder = host.run(f"id -u {BUILDER}").stdout.strip()
    assert stack.run("test -s /mirrored && cat /built").split()[:2] == ["0", builder]


def test_apptainer_pulls_with_the_login(shared_project, host, registry):
    own = {"backend": "apptainer", "singularity": {"path": f"{PREFIX}/bin/apptainer"}}
    stack = shared_project.stack(
        "sif", closed(host, f"{registry.name}/python@{registry.digest}", **own), LOGIN
    )
    stack.up()
    assert_out_of_reach(host, stack, registry)


def test_roots_docker_pulls_with_the_login(shared_project, host, registry):
    own = {"account": {"mode": "dedicated"}, "docker": {"daemon": "system"}}
    shared_project.stack("system", closed(host, f"{registry.name}/python:3.12-slim", **own), LOGIN).up()
