"""`network: open` means the internet, on each way of filtering."""

import shlex
from pathlib import Path

import pytest

from hermes_stacks.host_agent.sandbox.shell import SHELL
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from tests.lab import sandbox_archive, start_host
from tests.lab.apptainer import PREFIX
from tests.support import Sabotage, lab_values
from tests.support.agent import agent_runs, wait_until

pytestmark = pytest.mark.lab

# All are addresses of one lab host.
PUBLIC, LISTED, PRIVATE, LINK_LOCAL, UNIQUE_LOCAL = (
    "203.0.113.7",
    "192.168.77.7",
    "192.168.78.7",
    "169.254.77.7",
    "fd77::7",
)
OWN_PUBLIC = "203.0.113.8"
OPEN_PORT, CLOSED_PORT, NAMED_PORT = 8001, 8002, 8003
LISTS = {"private_networks": ["192.168.77.0/24"], "account": {"host_ports": [OPEN_PORT]}}
FIREWALL = "hermes-stacks.firewall.$account"
RULES = "$policy/firewall.nft $policy/firewall-spare.nft"
SABOTAGE = [
    Sabotage(
        "account.networks",
        "link-local addresses left out",
        f"sed -i.old 's| 169.254.0.0/16,||' {RULES}; systemctl restart {FIREWALL}",
        f"for f in {RULES}; do mv $f.old $f; done; systemctl restart {FIREWALL}",
        finding="can send to 169.254.63.63",
    ),
    Sabotage(
        "sandbox.networks",
        "the filter taken out of the policy",
        """sed -i 's/"filter"/"unused"/' $policy/bubblewrap.json""",
        saves="$policy/bubblewrap.json",
        finding="commands reach the host at 127.0.0.1",
    ),
]


def serve(host, *addresses):
    for address in addresses:
        host.at_boot(f"ip address add {address} dev host0 {'nodad' if ':' in address else ''}")
    host.run(
        "cat > /srv/listen.py", stdin=Path(__file__).parents[1].joinpath("support/listen.py").read_text()
    )
    host.at_boot(f"systemd-run python3 /srv/listen.py {OPEN_PORT} {CLOSED_PORT} {NAMED_PORT}")


@pytest.fixture(scope="module")
def neighbour():
    with start_host() as started:
        serve(started, f"{PUBLIC}/24", LISTED, PRIVATE, LINK_LOCAL, f"{UNIQUE_LOCAL}/64")
        yield started


@pytest.fixture(scope="module")
def host(neighbour):
    with start_host(prepared=True, apptainer=True) as started:
        serve(started, f"{OWN_PUBLIC}/24", "fd77::8/64")
        for address in (LISTED, PRIVATE, LINK_LOCAL):
            started.at_boot(f"ip route add {address} dev host0")
        started.run(f"echo '{PRIVATE} model.lan\n{LINK_LOCAL} tools.lan' >> /etc/hosts")
        started.run("rm -f /etc/resolv.conf; echo nameserver 127.0.0.53 > /etc/resolv.conf")
        everything = {(each, CLOSED_PORT) for each in (PUBLIC, PRIVATE, LINK_LOCAL, UNIQUE_LOCAL, OWN_PUBLIC)}
        assert reached(lambda script: started.run(script).stdout, everything) == everything
        yield started


def reached(run, endpoints):
    """Those of the hosts and ports that answer a script which `run` runs."""
    tries = (f"timeout 9 bash -c ': <>/dev/tcp/{h}/{p}' 2>/dev/null && echo {h} {p}" for h, p in endpoints)
    lines = map(str.split, run("; ".join([*tries, "true"])).splitlines())
    return {(name, int(port)) for name, port in lines}


def assert_only_the_internet_and_the_lists(run, host, neighbour, *more):
    allowed = {(PUBLIC, CLOSED_PORT), (LISTED, CLOSED_PORT), (host.address, OPEN_PORT), *more}
    closed = (
        PRIVATE,
        LINK_LOCAL,
        UNIQUE_LOCAL,
        neighbour.address,
        host.address,
        OWN_PUBLIC,
        "127.0.0.1",
        "::1",
    )
    refused = {(address, CLOSED_PORT) for address in closed} | {(PRIVATE, OPEN_PORT)}
    assert reached(run, allowed | refused) == allowed


@pytest.fixture(scope="module")
def dedicated(shared_project, host):
    settings = {
        "auxiliary": {"vision": {"base_url": f"http://model.lan:{NAMED_PORT}/v1"}},
        "browser": {"cdp_url": f"ws://tools.lan:{NAMED_PORT}"},
    }
    stack = shared_project.stack("apart", lab_values(host, backend="bubblewrap", settings=settings, **LISTS))
    passed = {check["id"] for check in stack.up()["checks"] if check["status"] == "passed"}
    assert passed >= {"account.networks", "account.ports"}
    return stack


@pytest.mark.tidy
def test_a_dedicated_account_reaches_the_internet_and_what_the_stack_names(dedicated, host, neighbour):
    more = [("127.0.0.1", OPEN_PORT), ("model.lan", NAMED_PORT), ("public.test", CLOSED_PORT)]
    assert_only_the_internet_and_the_lists(dedicated.run, host, neighbour, *more)
    assert not reached(dedicated.run, [("tools.lan", NAMED_PORT)])  # no name opens a link-local address

    rows = dedicated.project.json("denied", "apart")["apart"]["denied"]
    assert {(row["host"], row["reason"]) for row in rows} == {
        *((each, "a private network") for each in (PRIVATE, LINK_LOCAL, UNIQUE_LOCAL, neighbour.address)),
        *((each, "a port of the host") for each in (host.address, OWN_PUBLIC, "127.0.0.1", "::1")),
    }


@pytest.mark.tidy
def test_a_named_host_that_moves_is_drift(dedicated, host):
    dedicated.drift()
    host.run(f"cp /etc/hosts /srv; sed 's/{PRIVATE}/{UNIQUE_LOCAL}/' /srv/hosts > /etc/hosts")
    assert "the private addresses of the stack's hosts" in str(dedicated.drift(expect=3))
    host.run("cp /srv/hosts /etc")


@pytest.mark.tidy
def test_the_firewalls_sabotage_is_caught(dedicated, host):
    SABOTAGE[0].assert_caught(dedicated, host)


def test_a_port_that_is_kept_on_loopback_answers_nowhere_else(dedicated, host, neighbour):
    """Through the role, since the lab has no Teams."""
    site = StackHost(Host(address=host.name), dedicated.account, dedicated.policy, "project/apart")
    variables = {"account": dedicated.account, "policy": dedicated.policy, "loopback_ports": [NAMED_PORT]}
    run_steps(site, [Step("hermes_firewall", variables)], "/usr/bin/python3", print, root=True)
    ports = {(address, port) for address in (host.address, "fd77::8") for port in (OPEN_PORT, NAMED_PORT)}
    outside = reached(lambda script: neighbour.run(script).stdout, ports)
    assert outside == {(host.address, OPEN_PORT), ("fd77::8", OPEN_PORT)}
    assert reached(lambda script: host.run(script).stdout, [("127.0.0.1", NAMED_PORT)])


def own_stack(project, host, name, **values):
    """In the login's own account, which needs no root here."""
    values = lab_values(host, **LISTS, **values) | {"host": {"address": host.name, "sudo": False}}
    stack = project.stack(name, values)
    stack.account, stack.policy = "admin", f"/home/admin/.config/hermes-stacks/{name}"
    statuses = {check["id"]: check["status"] for check in stack.up()["checks"]}
    assert statuses["sandbox.networks"] == "passed"
    return stack


def on_host(host, *command):
    return lambda script: host.run(shlex.join([*command, "bash", "-c", script]), user="admin").stdout


@pytest.mark.tidy
def test_bubblewrap_and_sidecars_in_your_own_account(shared_project, host, neighbour):
    stack = own_stack(shared_project, host, "wrap", backend="bubblewrap")
    enter, more = (
        [f"{stack.policy}/enter", "--outside"],
        [("127.0.0.1", OPEN_PORT), ("public.test", CLOSED_PORT)],
    )
    sidecar = on_host(host, *enter, f"{stack.policy}/sidecar", "job")
    for run in (lambda script: agent_runs(host, stack, script), sidecar):
        assert_only_the_internet_and_the_lists(run, host, neighbour, *more)
    assert "not permitted" in agent_runs(host, stack, "/usr/sbin/nft flush ruleset")
    wait_until(host, "! pgrep -u admin slirp4netns", 20)
    SABOTAGE[1].assert_caught(stack, host)

    host.run("mv /usr/bin/slirp4netns /srv")
    try:
        done = host.run(
            shlex.join([*enter, f"{stack.policy}/bubblewrap", "echo", "ran"]), user="admin", check=False
        )
        error = stack.up(expect=1)["error"]
    finally:
        host.run("mv /srv/slirp4netns /usr/bin")
    assert (done.stdout, "slirp4netns is missing" in done.stderr) == ("", True)
    assert "private_networks: unfiltered" in error


@pytest.mark.tidy
def test_apptainer_in_your_own_account(shared_project, host, neighbour):
    values = {
        "image": {"archive": str(sandbox_archive())},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    stack = own_stack(shared_project, host, "sif", backend="apptainer", **values)
    once = on_host(host, f"{stack.policy}/enter", "--outside", f"{stack.policy}/apptainer", "run-once")
    assert_only_the_internet_and_the_lists(
        once, host, neighbour, ("127.0.0.1", OPEN_PORT), ("public.test", CLOSED_PORT)
    )


@pytest.mark.tidy
@pytest.mark.parametrize("runtime", ["podman", "docker"])
def test_containers_on_an_engine_that_was_there(shared_project, host, neighbour, runtime):
    if runtime == "docker":
        host.run("systemctl start docker; chgrp admin /run/docker.sock")
    host.run("loginctl enable-linger admin")  # Podman needs a session, and `host.run` opens none
    values = {"image": {"archive": str(sandbox_archive())}, "docker": {"runtime": runtime}}
    stack = own_stack(shared_project, host, runtime, backend="docker", limits="unlimited", **values)
    shell = on_host(host, f"{stack.policy}/enter", "--outside", f"{stack.policy}/docker", SHELL)
    assert_only_the_internet_and_the_lists(shell, host, neighbour)  # in a container of its own
    agent_runs(host, stack, "true")
    for behind_our_back in ("stop", "restart"):
        host.run(f"{runtime} {behind_our_back} -t 0 $({runtime} ps -q)", user="admin")
        assert_only_the_internet_and_the_lists(shell, host, neighbour)
