"""Cloud stacks through the real engine, against the fakes."""

import json
import os
import shutil
import subprocess
import threading
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from hermes_stacks.hermes.compare import parse_env
from tests.clouds.fakes import FAKES, FakeDaytona
from tests.support import Project, Sabotage

pytestmark = pytest.mark.slow

SDKS = (Path(__file__).parents[2] / ".tools/provider-sdks").resolve()
VERCEL = "vercel_sandbox"
_UNDO = "mv $home/.env.saved $home/.env"


def _in_env_file(check, name, line, finding):
    do = f"cp -p $home/.env $home/.env.saved; echo '{line}' >> $home/.env"
    return Sabotage(check, name, do, _UNDO, finding=finding)


SABOTAGE = [
    _in_env_file("cloud.credential", "another key", "DAYTONA_API_KEY=dtn_other", "Daytona refused"),
    Sabotage(
        "cloud.precedence",
        "a key in Hermes's folder",
        "echo DAYTONA_API_KEY=dtn_other > $home/.env.local",
        "rm $home/.env.local",
        finding=".env.local sets DAYTONA_API_KEY",
    ),
    Sabotage(
        "cloud.sdk",
        "the SDK is removed",
        "mv $packages/daytona $packages/gone",
        "mv $packages/gone $packages/daytona",
        finding="daytona extra is not installed",
    ),
    Sabotage(
        "cloud.resumed",
        "the generation asks for more memory than its sandbox has",
        "sed -i '/container_memory/s/2048/4096/' $home/../../../.config/*/daytona/current/record.json",
        "sed -i '/container_memory/s/4096/2048/' $home/../../../.config/*/daytona/current/record.json",
        finding="GiB of memory: hermes-default has 2",
    ),
    # The fake quotes the key in its refusal, and Hermes passes that on.
    _in_env_file("cloud.live", "more cores than the quota", "TERMINAL_CONTAINER_CPU=8", "maximum: [secret]"),
]
THIS_MACHINE = SimpleNamespace(run=lambda script: subprocess.run(["bash", "-c", script], check=True))


class World:
    """A project with an empty HOME, whose every provider is a fake."""

    def __init__(self, root, cleanup):
        self.fakes = {backend: cleanup.enter_context(fake()) for backend, fake in FAKES.items()}
        self.root, self.stacks, self._arguments = root, {}, set()
        (root / "home").mkdir()
        endpoints = {name: url for fake in self.fakes.values() for name, url in fake.environment.items()}
        self.project = Project(root / "project", HOME=str(root / "home"), **endpoints)
        self._ended = threading.Event()
        threading.Thread(target=self._watch_arguments, daemon=True).start()
        cleanup.callback(self._ended.set)

    def snapshot(self):
        stacks, parts = dict(self.stacks), [each.snapshot() for each in (self.project, *self.fakes.values())]

        def restore():
            self.stacks = dict(stacks)
            for restore_part in parts:
                restore_part()

        return restore

    def lose_bubblewrap(self):
        """Hermes then has no wall, and sees the account's own files as it does on a Mac."""
        (folder := self.root / "bin").mkdir()
        (folder / "bwrap").symlink_to("/bin/false")
        self.project.environment["PATH"] = f"{folder}:{os.environ['PATH']}"

    def _watch_arguments(self):
        while not self._ended.wait(0.2):
            for process in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{process}/cmdline", "rb") as arguments:
                    self._arguments.add(arguments.read())

    def add(self, name, backend, case="valid", **values):
        secrets = self.fakes[backend].credentials(case)
        secrets.pop("MODAL_ENVIRONMENT", None)
        values |= {"backend": backend, "host": {"address": "local", "sudo": False}}
        self.stacks[name] = stack = self.project.stack(name, values, secrets)
        stack.home, stack.fake = self.root / f"home/.hermes/profiles/{name}", self.fakes[backend]
        return stack

    def each(self, function):
        with ThreadPoolExecutor() as pool:
            return list(pool.map(function, self.stacks.values()))

    def use(self, case):
        def replace(stack):
            for name, value in stack.fake.credentials(case).items() - stack.fake.credentials().items():
                stack.set_secret(name, value)

        self.each(replace)

    def all(self, command, *arguments, expect=0):
        rows = self.project.json(command, "--all", *arguments, expect=expect)
        assert rows.keys() == self.stacks.keys()
        return [(self.stacks[name], row) for name, row in rows.items()]

    def assert_nothing_leaked(self):
        assert any(b"pulumi" in arguments for arguments in self._arguments)
        seen = self.project.transcript.encode() + self.project.stored() + b"".join(list(self._arguments))
        assert not [t for fake in self.fakes.values() for t in fake.tokens.values() if t.encode() in seen]


def token_on_host(stack):
    (token,) = set(parse_env((stack.home / ".env").read_text()).values()) & set(stack.fake.tokens.values())
    return token


def by_id(row):
    return {check["id"]: check for check in row["checks"]}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ExitStack() as cleanup:
        yield World(tmp_path_factory.mktemp("clouds"), cleanup)


@pytest.fixture(autouse=True)
def no_token_leaks(world):
    yield
    world.assert_nothing_leaked()


@pytest.fixture(scope="module")
def hermes(world):
    """Hermes 0.19.0 with the providers' SDKs, as links that a test may take away."""
    assert SDKS.exists(), "The providers' SDKs are not installed; ./scripts/test installs them."
    prefix = world.root / "hermes"
    venv.create(prefix, symlinks=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    for entry in (SDKS / packages.relative_to(prefix)).iterdir():
        (packages / entry.name).symlink_to(entry)
    command = prefix / "bin/hermes"
    command.write_text((SDKS / "bin/hermes").read_text().replace(str(SDKS), str(prefix)))
    command.chmod(0o755)
    return SimpleNamespace(install={"existing": str(command), "version": "0.19.0"}, packages=packages)


@pytest.fixture(scope="module")
def under_scoped(world):
    """A stack for each provider, on a host without Hermes, whose only runnable release has no Vercel."""
    world.lose_bubblewrap()
    world.add("modal", "modal", "under_scoped", modal={"environment": "acme", "exclusive": True})
    world.add("daytona", "daytona", "under_scoped", daytona={"region": "eu", "exclusive": True})
    world.add("vercel", VERCEL, "under_scoped")


def test_an_under_scoped_credential_stops_up_before_anything_is_written(world, under_scoped):
    words = {
        "modal": "may not make sandboxes",
        "daytona": "lacks write:sandboxes",
        "vercel": "scope covers",
    }
    for stack, row in world.all("up", "--yes", expect=1):
        assert words[stack.name] in row["error"]
    assert not [path for path in (world.root / "home").rglob("*") if "hermes" in path.name]


@pytest.fixture(scope="module")
def all_up(world, under_scoped):
    """Their credentials are good and expire soon, and each provider has throttled one request."""
    world.use("expiring")
    for fake in world.fakes.values():
        fake.throttle(wait=1)
    return world.all("up", "--yes")


def test_up_waits_out_a_throttle_and_proves_the_credential_by_reading(all_up):
    for stack, row in all_up:
        checks = by_id(row)
        assert checks["cloud.credential"]["status"] == checks["cloud.precedence"]["status"] == "passed"
        assert checks["cloud.live"]["status"] == "not checked"
        assert "the sandbox was not entered" in checks["cloud.live"]["detail"]
        assert f"expires on {stack.fake.expiry('expiring'):%Y-%m-%d}" in "".join(row["notices"])
        assert token_on_host(stack) == stack.fake.tokens["expiring"]
        assert not stack.fake.writes


def test_plain_pulumi_asks_again_and_changes_nothing(world, all_up):
    def refresh(stack):
        stack.fake.requests.clear()
        stack.pulumi("up", "--stack", stack.name, "--yes", "--skip-preview", "--expect-no-changes")
        assert stack.fake.requests

    world.each(refresh)


def test_throttled_and_unreachable_are_not_taken_for_refused(world, all_up):
    for fake in world.fakes.values():
        fake.throttle(wait=600)
    for _, row in world.all("drift", expect=1):
        assert "is throttling requests; try again in 600 s" in row["error"]
    for fake in world.fakes.values():
        fake.reachable = False
    for _, row in world.all("up", "--yes", expect=1):
        assert "Could not reach" in row["error"]


def test_a_bad_new_value_leaves_the_working_one_in_place(world, all_up):
    world.use("invalid")
    for stack, row in world.all("up", "--yes", expect=1):
        assert "as wrong, expired or revoked" in row["error"]
        assert token_on_host(stack) == stack.fake.tokens["expiring"]


def test_an_expired_credential_is_drift_and_can_be_replaced(world, all_up):
    for fake in world.fakes.values():
        fake.expire("expiring")
    world.use("rotated")
    for stack, row in world.all("up", "--yes"):
        assert row["drift"]["the credential"].startswith("is refused")
        assert token_on_host(stack) == stack.fake.tokens["rotated"]
        assert "The credential expires" not in "".join(row["notices"])


def test_what_would_outrank_the_credential_is_named(world, all_up):
    modal, daytona, vercel = (world.stacks[name].home / ".env" for name in ("modal", "daytona", "vercel"))
    (world.root / "home/.modal.toml").write_text('[default]\nenvironment = "main"\n')
    modal.write_text(modal.read_text().replace("MODAL_CONFIG_PATH", "# "))
    (world.root / ".env").write_text("DAYTONA_TARGET=us\n")
    daytona.write_text(f"{daytona.read_text()}HERMES_MANAGED_DIR={world.root}\n")
    vercel.write_text(f"{vercel.read_text()}VERCEL_OIDC_TOKEN={world.fakes[VERCEL].tokens['neighbour']}\n")
    named = {
        "modal": ".modal.toml is read",
        "daytona": f"{world.root}/.env sets DAYTONA_TARGET",
        "vercel": "sets VERCEL_OIDC_TOKEN",
    }
    for stack, row in world.all("verify", "--only", "cloud.precedence", expect=1):
        assert named[stack.name] in by_id(row)["cloud.precedence"]["detail"]


def test_destroy_lists_every_page_of_leftovers_and_purge_deletes_only_ours(world, all_up):
    modal, daytona, vercel = world.fakes.values()
    first = vercel.add_snapshot()
    image, latest = modal.add_snapshot(), vercel.add_snapshot(parent=first)
    (world.stacks["modal"].home / "modal_snapshots.json").write_text(json.dumps({"direct:default": image}))
    (world.stacks["vercel"].home / f"{VERCEL}_snapshots.json").write_text(json.dumps({"default": latest}))
    ours = {
        modal: {image, *(modal.add_sandbox() for _ in range(3))},
        daytona: {daytona.add_sandbox(f"task{number}") for number in range(3)},
        vercel: {first, latest},
    }
    older = {fake: fake.add_sandbox(age=timedelta(days=1)) for fake in ours}
    theirs = {fake: {older[fake]} for fake in ours} | {vercel: {older[vercel], vercel.add_snapshot()}}

    for stack, row in world.all("destroy", "--yes"):
        lines = "\n".join(row["notices"]).splitlines()
        for id_ in ours[stack.fake] | theirs[stack.fake]:
            (line,) = (line for line in lines if f" {id_} (" in line)
            assert ("`purge` deletes it" in line) == (id_ in ours[stack.fake])
        assert not (stack.home / ".env").exists()
        assert not stack.fake.writes

    world.each(lambda stack: world.project.cli("purge", stack.name, "--confirm", stack.name))
    for stack in world.stacks.values():
        assert stack.fake.live_sandboxes | getattr(stack.fake, "live_snapshots", set()) == theirs[stack.fake]
        assert not stack.home.exists()


@pytest.fixture(scope="module")
def first_up(world):
    """Two stacks are for one Daytona organization."""
    world.lose_bubblewrap()
    world.add("first", "daytona", daytona={"exclusive": True}).up()
    world.add("second", "daytona", "rotated")


def test_on_one_host_the_second_is_refused(world, first_up):
    error = world.stacks["second"].up(expect=1)["error"]
    assert "Daytona organization org-acme collides with the stack project/first" in error


@pytest.fixture(scope="module")
def both_up(world, first_up):
    """The second is in another HOME, which stands for another host. Returns its result."""
    (world.root / "elsewhere").mkdir()
    with patch.dict(world.project.environment, HOME=str(world.root / "elsewhere")):
        return world.stacks["second"].up()


def test_across_hosts_up_names_both(both_up):
    notices = "".join(both_up["notices"])
    assert "second and first share the Daytona organization org-acme" in notices


@pytest.fixture(scope="module")
def left_behind(world, both_up):
    """A sandbox that is there when the first stack is destroyed."""
    sandbox = world.fakes["daytona"].add_sandbox()
    world.stacks["first"].destroy()
    return sandbox


def test_purge_spares_a_sandbox_that_the_other_may_be_using(world, left_behind):
    assert "may be second's" in world.project.cli("purge", "first", "--confirm", "first").text
    assert world.fakes["daytona"].live_sandboxes == {left_behind}


def test_purge_spares_what_a_stack_with_an_unreadable_state_may_be_using(world, left_behind):
    (world.project.root / ".keys/second.key").unlink()
    text = world.project.cli("purge", "first", "--confirm", "first").text
    assert "may be second's, whose state cannot be read" in text


def test_purging_another_host_spares_the_sandbox_of_a_stack_that_is_up(world, left_behind):
    text = world.project.cli("purge", "second", "--confirm", "second").text
    assert "second is up on another host" in text
    assert world.fakes["daytona"].live_sandboxes


def test_a_move_lists_what_stays_behind_and_a_revoked_key_blocks_no_offboarding(world, left_behind):
    world.project.environment["HOME"] = str(world.root / "elsewhere")
    stack, fake = world.stacks["second"], world.fakes["daytona"]
    stack.set_secret("DAYTONA_API_KEY", fake.tokens["neighbour"])
    assert "hermes-default" in "".join(stack.up()["notices"])
    fake.expire("neighbour")
    assert "could not be listed" in "".join(stack.destroy()["notices"])
    assert "could not be listed" in world.project.cli("purge", "second", "--confirm", "second").text
    assert not (world.root / "elsewhere/.hermes/profiles/second").exists()


@pytest.fixture(scope="module")
def with_hermes(world, hermes):
    """A stack on Daytona and one on Modal are up. Returns their results."""
    daytona = {"api_url": world.fakes["daytona"].environment["DAYTONA_API_URL"], "region": "eu"}
    values = {"install": hermes.install, "image": "python:3.12-slim", "approvals": {"deny": ["*push*"]}}
    world.add("modal", "modal", **values)
    stack = world.add("daytona", "daytona", daytona=daytona, limits={"cpus": 2, "memory": "2GiB"}, **values)
    stack.packages = hermes.packages
    stack.own = stack.fake.add_sandbox(state="stopped", cpu=2, memory=2, disk=10, target="eu")
    return world.all("up", "--yes")


@pytest.fixture
def stack(world, with_hermes):
    """The one on Daytona, whose client's sandbox must never be touched."""
    yield (stack := world.stacks["daytona"])
    assert stack.fake.live_sandboxes == {stack.own}
    assert not [r for r in stack.fake.writes if stack.own in r.name or "default" in r.name]


def test_up_proves_hermess_settings_and_makes_no_sandbox(with_hermes):
    for stack, row in with_hermes:
        assert {check["id"] for check in row["checks"] if check["status"] != "passed"} == {"cloud.live"}
        assert {"hermes.settings", "cloud.sdk"} | (
            {"hermes.wall"} if shutil.which("bwrap") else set()
        ) <= by_id(row).keys()
        assert ("is older than this stack" in "".join(row["notices"])) == (stack.name == "daytona")
        assert not stack.fake.writes


def test_the_live_proof_and_run_each_make_a_sandbox_that_is_gone_afterwards(stack):
    stack.fake.busy_deletes = 2  # Hermes tries once, and only logs the failure
    with ThreadPoolExecutor() as pool:
        ran_in = pool.submit(stack.run, "echo $DAYTONA_SANDBOX_ID; exit 3", expect=3)
        assert stack.verify("--live", "--only", "cloud.live")["cloud.live"]["status"] == "passed"
    made = {id_: box for id_, box in stack.fake.sandboxes.items() if id_ != stack.own}
    assert len(made) == 2
    assert ran_in.result().strip() in made
    for box in made.values():
        assert [box[key] for key in ("cpu", "memory", "disk", "target")] == [2, 2, 10, "eu"]
        assert box["buildInfo"]["dockerfileContent"].split() == ["FROM", "python:3.12-slim"]


def test_no_sandbox_is_made_where_we_would_not_look_for_it(world, stack, monkeypatch):
    with FakeDaytona() as another:
        monkeypatch.setitem(world.project.environment, *another.environment.popitem())
        assert "No sandbox was made" in world.project.cli("run", "daytona", "--", "true", expect=1).text


@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, sabotage):
    sabotage.assert_caught(stack, THIS_MACHINE, "--live")
