"""Real Apptainer and real Hermes: a dedicated account, then your own with no root."""

import hashlib
import json
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.loading import load_stack
from hermes_stacks.services.gateway import hardening
from tests.lab import CONTROLLER_ADDRESS, HERMES, sandbox_archive, start_host
from tests.lab.apptainer import PREFIX
from tests.support import Sabotage, lab_values

pytestmark = pytest.mark.lab

APPTAINER = f"{PREFIX}/bin/apptainer"
TOKEN = 'p #q $(id) `id` a\\b, x"y'
STRAY = (
    "$enter --outside env APPTAINER_CONFIGDIR=$data/tmp/apptainer /usr/bin/apptainer -s instance start "
    "--containall --no-home --writable-tmpfs {} $data/image/sandbox-*.sif stray"
)
SABOTAGE = [
    Sabotage(
        "singularity.image",
        "the SIF is swapped",
        "cd $data/image; cp sandbox-*.sif other; echo >> other; mv other sandbox-*.sif",
        saves="$data/image/sandbox-*.sif",
        finding="has changed since it was built",
    ),
    Sabotage(
        "singularity.instances",
        "an instance has a folder of the host, and a network",
        STRAY.format("--bind /srv"),
        undo="$enter --reset",
        finding="stray has a network; stray can write to /sys/fs/cgroup",
    ),
    Sabotage(
        "singularity.working",
        "the workspace is replaced by a copy",
        "$enter apptainer instance start - live; mv $workspace $data/old; cp -a $data/old $workspace",
        undo="$enter --reset; rm -r $data/old",
        finding="live has a former copy of",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True, apptainer=True) as host:
        host.run("mkdir /srv/models && echo weights > /srv/models/a")
        yield host


def make_package(folder):
    """Stands in for upstream's .deb: it puts the lab's Apptainer on the PATH."""
    tree = folder / "package"
    for name in ("DEBIAN", "usr/bin"):
        (tree / name).mkdir(parents=True)
    fields = "Package: apptainer\nVersion: 1\nArchitecture: all\nMaintainer: lab\nDescription: a launcher\n"
    (tree / "DEBIAN/control").write_text(fields)
    (tree / "usr/bin/apptainer").write_text(f'#!/bin/sh\nPATH={PREFIX}/bin:$PATH exec {APPTAINER} "$@"\n')
    subprocess.run(["chmod", "-R", "755", tree], check=True)
    subprocess.run(["dpkg-deb", "--root-owner-group", "--build", tree, folder / "apptainer.deb"], check=True)
    return hashlib.sha256((folder / "apptainer.deb").read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def described(shared_project, host):
    values = lab_values(
        host,
        backend="apptainer",
        image={"archive": str(sandbox_archive())},
        network="none",
        singularity={"package": {"file": "apptainer.deb", "sha256": make_package(shared_project.root)}},
        mounts=[{"source": "/srv/models", "target": "/models"}],
        env={"REGION": "north, {{ 1 }}", "TOKEN": {"secret": "CLIENT_TOKEN"}},
    )
    return shared_project.stack("acme", values, {"CLIENT_TOKEN": TOKEN, "UNLISTED": "not-for-commands"})


def instances(stack, host):
    listing = host.run(f"{stack.policy}/enter apptainer list-sandboxes", user=stack.account).stdout
    return [each["instance"] for each in json.loads(listing)]


def image_of(stack, host):
    return json.loads(host.run(f"cat {stack.policy}/apptainer.json").stdout)["image"]


def test_only_the_named_package_is_installed(described, host):
    checksum = hashlib.sha256((described.project.root / "apptainer.deb").read_bytes()).hexdigest()
    described.change(singularity={"package": {"sha256": "f" * 64}})
    assert checksum in str(described.up(expect=1))
    assert host.run("command -v apptainer", check=False).returncode


@pytest.fixture(scope="module")
def stack(described):
    described.up()
    return described


@pytest.mark.tidy
def test_hermes_runs_commands_in_an_instance(stack, host):
    seen = stack.run("cat /models/a; pwd; echo ~ $REGION $UNLISTED; df --output=size -m /tmp; touch kept ~/a")
    assert seen.split("\n")[:3] == ["weights", "/workspace", "/root north, {{ 1 }}"]
    assert int(seen.split()[-1]) > 64
    host.run(f"test -e {stack.workspace}/kept")
    assert instances(stack, host) == []
    assert host.run(f"find {stack.home}/sandboxes/singularity/instances -mindepth 2").stdout == ""
    assert TOKEN not in stack.project.transcript


@pytest.mark.tidy
def test_nothing_changes_the_second_time(stack):
    assert stack.changed_by_up() == set()
    stack.drift("--deep")


@pytest.mark.tidy
def test_verify_leaves_the_clients_instance_alone(stack, host):
    enter = f"{stack.policy}/enter apptainer"
    # Its starter stays, as a Hermes would, under the hardening that the gateway's unit has.
    plan = make_plan(load_stack(stack.name, stack.file, stack.project.root).context)
    unit = " ".join(f"-p {key}={value}" for key, value in hardening(plan.sandbox).items())
    script = (
        f"{enter} instance start - client && {enter} exec instance://client touch /tmp/mine /usr/mine kept2"
    )
    host.run(
        f"systemd-run -u client -p User={stack.account} -p BindPaths={stack.data} {unit} -p Type=notify "
        f"-p NotifyAccess=all sh -c '{script} && systemd-notify --ready; sleep 600' "
        "|| { journalctl -u client >&2; false; }"
    )
    checks = stack.verify("--only", "singularity.*")
    assert checks["singularity.instances"]["status"] == checks["singularity.working"]["status"] == "passed"
    assert instances(stack, host) == ["client"]
    host.run(f"{enter} exec instance://client test -e /tmp/mine -a -e /usr/mine", user=stack.account)
    watch = f"{enter} exec instance://client sleep 2 & sleep 1; ps -eo args; wait"
    assert TOKEN[:4] not in host.run(watch, user=stack.account).stdout

    host.run("systemctl kill --kill-whom=main --signal=KILL client")
    host.run(f"{enter} instance start - next", user=stack.account)
    assert instances(stack, host) == ["next"]
    assert "client" not in host.run(f"ls {stack.home}/sandboxes/singularity/instances/*").stdout
    host.run(f"{stack.policy}/enter --reset", user=stack.account)


@pytest.mark.tidy
def test_an_instance_that_ended_under_its_hermes_is_broken(stack, host):
    guard = f"{stack.policy}/enter apptainer"
    past_the_guard = f"APPTAINER_CONFIGDIR={stack.data}/tmp/apptainer apptainer -s instance stop -F gone"
    script = f"{guard} instance start - gone && {past_the_guard} && {guard} broken-sandboxes; true"
    assert host.run(script, user=stack.account).stdout.startswith("gone has ended")
    assert host.run(f"{guard} broken-sandboxes", user=stack.account).stdout == ""  # nor does that Hermes run
    host.run(f"{stack.policy}/enter --reset", user=stack.account)


@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_the_proof_catches(sabotage, stack, host):
    sabotage.assert_caught(stack, host)


def test_a_changed_source_is_built_beside_the_image_in_use(stack, host):
    first = image_of(stack, host)
    identity = f"stat -c '%i %z' {first}"
    before = host.run(identity).stdout
    host.run(f"cp {first} /srv/base.sif")
    definition = stack.project.root / "sandbox.def"
    stack.change(image=None, singularity={"definition": "sandbox.def"})

    definition.write_text("Bootstrap: localimage\nFrom: /srv/base.sif\n%post\necho no such tool >&2; false\n")
    assert "no such tool" in str(stack.up(expect=1))
    assert image_of(stack, host) == first

    definition.write_text("Bootstrap: localimage\nFrom: /srv/base.sif\n%setup\nid -u > /tmp/by\n")
    stack.up()
    assert image_of(stack, host) != first
    assert host.run(identity).stdout == before
    assert host.run("stat -c %U /tmp/by").stdout.strip() == "hermes_stacks_builder"
    assert host.run("ls /var/tmp").stdout.count("build.") == 0


def test_destroy_keeps_only_the_workspace(stack, host):
    host.run(
        f"touch {stack.workspace}/kept; {stack.policy}/enter apptainer instance start - left",
        user=stack.account,
    )
    stack.destroy()
    assert host.run(f"pgrep -u {stack.account}", check=False).stdout == ""
    host.run(f"cd {stack.data}; test -e workspace/kept -a ! -e image -a ! -e hermes/sandboxes/singularity")


@contextmanager
def registry():
    """Serves the lab's image, and yields its reference."""
    with tarfile.open(sandbox_archive()) as archive:
        (listed,) = json.load(archive.extractfile("manifest.json"))
        contents = [archive.extractfile(name).read() for name in (listed["Config"], *listed["Layers"])]
    blobs = {f"sha256:{hashlib.sha256(content).hexdigest()}": content for content in contents}
    config, layer = (
        {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest, "size": len(blobs[digest])}
        for kind, digest in zip(("config.v1+json", "layer.v1.tar"), blobs, strict=True)
    )
    media = "application/vnd.oci.image.manifest.v1+json"
    manifest = json.dumps({"schemaVersion": 2, "mediaType": media, "config": config, "layers": [layer]})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = blobs.get(self.path.rpartition("/")[2], manifest.encode())
            self.send_response(200)
            self.send_header("Content-Type", media)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with ThreadingHTTPServer((CONTROLLER_ADDRESS, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"{CONTROLLER_ADDRESS}:{server.server_port}/sandbox:1"
        server.shutdown()


def test_works_with_no_root_at_all(project, host):
    host.run("rm /etc/sudoers.d/admin; install -d -o admin /scratch/admin")
    with registry() as reference:
        values = lab_values(host, backend="singularity", image=reference)
        stack = project.stack("lab", values | {"host": {"address": host.name, "sudo": False}})
        assert "singularity.path" in str(stack.up(expect=1))
        host.run("mkdir -p .config/containers", user="admin")
        insecure = f'[[registry]]\nlocation = "{reference.partition("/")[0]}"\ninsecure = true\n'
        host.run("cat > .config/containers/registries.conf", user="admin", stdin=insecure)
        stack.change(singularity={"path": APPTAINER, "scratch": "/scratch/admin", "cache": "/scratch/admin"})
        stack.up()
    assert host.run("find /scratch -name 'sandbox-*.sif'").stdout
    assert host.run("stat -c %a /scratch/admin/*").stdout.split() == ["700", "700"]

    # Past the launcher, Hermes finds the real Apptainer, which would hand commands its secrets.
    call = "import cli, run_agent, tools.terminal_tool as t; print(t.terminal_tool('echo $((6*7))ran'))"
    bare = f"PATH={PREFIX}/bin:$PATH HERMES_HOME=~/.hermes/profiles/lab TIRITH_ENABLED=false"
    answer = host.run(f"{bare} {HERMES.removesuffix('hermes')}python", user="admin", stdin=call).stdout
    assert "42ran" not in answer
    assert "/start-hermes-with/home/admin/.config/hermes-stacks/lab/enter" in answer

    stack.destroy()
    assert host.run("ls -A /scratch/admin").stdout == ""
