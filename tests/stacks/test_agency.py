"""Three clients with different backends on one host."""

import json
import shlex
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations
from types import SimpleNamespace

import pytest

from hermes_stacks.spec.proxy import PROXY_ADDRESS
from tests.lab import CONTROLLER_ADDRESS, sandbox_archive, start_host
from tests.lab.network import SUBNET
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, QUIET, chat, start_fake_model, wait_until

pytestmark = pytest.mark.lab

API_PORT = 8650
NAMES = f"{CONTROLLER_ADDRESS} acme.test bolt.test www.bolt.test cork.test"
FIREWALL, PROXY = "hermes-stacks.firewall.$account", "hermes-stacks.proxy.$account"
ADMINS_RULES = "table inet admin { chain input { type filter hook input priority 0; tcp dport 7 drop; }; }"
# Prints the status, or the kind of error.
FETCH = """
import sys, urllib.request as r
try: print(r.build_opener(*[r.ProxyHandler({})] * ("direct" in sys.argv)).open(sys.argv[1], timeout=9).status)
except OSError as error: print(getattr(error, "code", None) or type(error.reason).__name__)
"""


def with_rules(check, name, edit, finding):
    files = "$policy/firewall.nft $policy/firewall-spare.nft"
    restart = f"systemctl restart {FIREWALL}"
    undo = f"for f in {files}; do mv $f.old $f; done; {restart}"
    return Sabotage(check, name, f"sed -i.old '{edit}' {files}; {restart}", undo, finding=finding)


def with_proxy(name, edit, finding):
    config, restart = "$policy/proxy.conf", f"systemctl restart {PROXY}"
    do, undo = f"sed -i.old '{edit}' {config}; {restart}", f"mv {config}.old {config}; {restart}"
    return Sabotage("account.proxy", name, do, undo, finding=finding)


SABOTAGE = [
    with_rules(
        "account.egress", "subordinate ids left out", r"s/, [0-9]*-[0-9]* }/ }/", "a container's user"
    ),
    with_rules("account.ports", "every answer accepted", "s/ct mark set .* drop/accept/", "a foreign port"),
    with_proxy("loopback allowed", r"/deny \(nearby\|private\)/d", "leads to loopback"),
    with_proxy("private networks allowed", "/deny private/d", "leads to private networks"),
    Sabotage(
        "account.sandbox_proxy",
        "a stopped proxy",
        f"systemctl stop {PROXY}",
        f"systemctl start {PROXY}",
        finding="cannot reach",
    ),
    Sabotage(
        "account.processes",
        "/proc remounted",
        "mount -o remount,hidepid=0 /proc",
        "systemctl restart hermes-stacks.hidepid",
        finding="sees other accounts' processes",
    ),
    Sabotage(
        "account.disk",
        "an unmounted workspace",
        "umount $workspace",
        "python3 $policy/disk.py $account $data mount",
        finding="not on the capped disk",
    ),
    with_rules("account.api", "its rule deleted", f"/dport {API_PORT}/d", "another account can reach"),
]


class StackHost(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def web():
    """The port of a server that is not on the clients' host."""
    with ThreadingHTTPServer((CONTROLLER_ADDRESS, 0), StackHost) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        started.run(f"echo '{NAMES}\n127.0.0.1 in.bolt.test\n{started.address} me.bolt.test' >> /etc/hosts")
        started.run(f"echo '{PROXY_ADDRESS} link.bolt.test' >> /etc/hosts")  # link-local, and this host's
        started.at_boot("ip address add 192.168.77.7 dev lo")
        started.run("echo 192.168.77.7 lan.bolt.test >> /etc/hosts")
        started.run(
            f"echo 'flush ruleset\n{ADMINS_RULES}' > /etc/nftables.conf; systemctl enable --now nftables"
        )
        start_fake_model(started)
        yield started


def account(*allow, **limits):
    return {"isolated": True, "egress": {"allow": list(allow)}, "limits": limits}


@pytest.fixture(scope="module")
def clients(shared_project, host):
    containers = lab_values(
        host, backend="docker", image={"archive": str(sandbox_archive())}, limits="unlimited"
    )
    gateway = {"gateway": {"api": {"port": API_PORT}}, "model": MODEL, "settings": QUIET}
    values = {
        "acme": containers | gateway | {"account": account("acme.test")},
        "bolt": containers
        | {"docker": {"runtime": "podman"}, "account": account("*.bolt.test", disk="768MiB")},
        "cork": {"host": host.name, "backend": "bubblewrap", "account": account("cork.test", disk="64MiB")},
    }
    values = {name: each | {"private_networks": [str(SUBNET)]} for name, each in values.items()}
    values["cork"]["workspace"] = "/srv/clients/cork é %h"
    stacks = {name: shared_project.stack(name, each) for name, each in values.items()}
    stacks["acme"].set_secret("API_SERVER_KEY", API_KEY)
    stacks["cork"].workspace = values["cork"]["workspace"]
    results = shared_project.json("up", "--all", "--yes", "--parallel", "3")
    for result in results.values():
        passed = {check["id"] for check in result["checks"] if check["status"] == "passed"}
        assert passed >= {
            f"account.{name}" for name in ("egress", "proxy", "sandbox_proxy", "ports", "processes")
        }
    host.run(f"echo before > {shlex.quote(stacks['cork'].workspace)}/old", user=stacks["cork"].account)
    return SimpleNamespace(**stacks)


def entered(host, stack, *command, check=True):
    return host.run(
        shlex.join([f"{stack.policy}/enter", "--outside", *command]), user=stack.account, check=check
    )


def fetch(host, stack, url, *more):
    return entered(host, stack, "python3", "-c", FETCH, url, *more).stdout.strip()


def disk(host, stack, *arguments):
    command = ["python3", f"{stack.policy}/disk.py", stack.account, stack.data, *arguments]
    return host.run(shlex.join(command), check=False)


@pytest.mark.tidy
def test_none_can_read_anothers_files_secrets_or_containers(clients, host):
    assert "mine" in chat(host, API_PORT, "echo mine | tee note")
    for one, other in permutations(vars(clients).values(), 2):
        for path in (other.workspace, f"{other.home}/.env", f"{other.data}/account", other.policy):
            assert entered(host, other, "test", "-r", path, check=False).returncode == 0
            assert entered(host, one, "test", "-r", path, check=False).returncode == 1
    uid = host.run(f"id -u {clients.acme.account}").stdout.strip()
    listing = ["docker", "-H", f"unix:///run/user/{uid}/docker.sock", "ps", "-q"]
    assert entered(host, clients.acme, *listing).stdout
    assert "permission denied" in entered(host, clients.bolt, *listing, check=False).stderr


@pytest.mark.tidy
def test_none_sees_anothers_processes(clients, host):
    uid = host.run(f"id -u {clients.acme.account}").stdout.strip()
    for look in ("ps -eo args", f"systemctl status --full user-{uid}.slice"):
        assert "gateway run" in host.run(look).stdout
        assert "gateway run" not in host.run(look, user=clients.cork.account, check=False).stdout


@pytest.mark.tidy
def test_the_api_is_for_its_client_and_administrators(clients, host):
    host.run("useradd stranger")
    request = f"curl -sf -m 9 127.0.0.1:{API_PORT}/health"
    for user in ("root", "admin", clients.acme.account):
        host.run(request, user=user)
    for user in ("stranger", clients.bolt.account):
        assert host.run(request, user=user, check=False).returncode == 7


@pytest.mark.tidy
def test_the_hosts_own_services_are_out_of_reach(clients, host):
    for address in ("127.0.0.1", "::1", host.address):
        connect = f"exec 3<>/dev/tcp/{address}/22"
        host.run(connect)
        assert "refused" in host.run(connect, user=clients.cork.account, check=False).stderr


@pytest.mark.tidy
def test_a_stopped_gateways_port_cannot_be_taken_over(clients, host):
    unit = "hermes-stacks-acme"
    host.run(f"systemctl stop {unit}")
    host.run(f"systemd-run --unit=squatter --uid=nobody python3 -m http.server -b 127.0.0.1 {API_PORT}")
    host.run(f"until ss -ltn | grep -q :{API_PORT}; do sleep 0.1; done")
    answer = host.run(f"curl -s -m 2 127.0.0.1:{API_PORT}", check=False)
    host.run(f"systemctl stop squatter; systemctl start {unit}")
    wait_until(host, f"curl -sf -m 2 127.0.0.1:{API_PORT}/health")
    assert (answer.returncode, answer.stdout) == (28, "")


@pytest.mark.tidy
def test_each_reaches_its_own_list_alone(clients, host, web):
    names = {"acme": "acme.test", "bolt": "www.bolt.test", "cork": "cork.test"}
    for stack in vars(clients).values():
        for owner, name in names.items():
            assert fetch(host, stack, f"http://{name}:{web}/") == ("200" if owner == stack.name else "403")
    assert fetch(host, clients.bolt, f"http://bolt.test:{web}/") == "403"
    tunnel = ["curl", "-sf", "--proxytunnel", f"http://cork.test:{web}/"]
    entered(host, clients.cork, *tunnel)
    proxy = host.run(f"sed -n 's/^http_port //p' {clients.cork.policy}/proxy.conf").stdout.strip()
    entered(host, clients.cork, *tunnel, "--proxy", proxy)
    assert entered(host, clients.bolt, *tunnel, "--proxy", proxy, check=False).returncode == 7


@pytest.mark.tidy
def test_an_allowed_name_never_leads_into_the_host(clients, host):
    host.run("systemd-run --unit=inside python3 -m http.server 8099 --directory /usr/share/doc")
    host.run("curl -sf --retry 9 --retry-connrefused --retry-delay 1 me.bolt.test:8099")
    names = ("in", "link", "lan", "me")  # only the last is in a listed network
    answers = [fetch(host, clients.bolt, f"http://{name}.bolt.test:8099/") for name in names]
    assert answers == ["403", "403", "403", "503"]


@pytest.mark.tidy
def test_nor_does_it_lead_to_a_port_that_the_host_publishes(clients, host, web):
    rule = f"ip daddr {host.address} tcp dport 8098 dnat to {CONTROLLER_ADDRESS}:{web}"  # as Docker's do
    host.run(
        "nft -f -",
        stdin=f"table ip published {{ chain out {{ type nat hook output priority -100; {rule}; }}; }}",
    )
    host.run("curl -sf me.bolt.test:8098")
    assert fetch(host, clients.bolt, "http://me.bolt.test:8098/") == "503"


@pytest.mark.tidy
def test_a_bare_address_and_dns_are_blocked(clients, host, web):
    url = f"http://{CONTROLLER_ADDRESS}:{web}/"
    host.run(f"curl -sf {url}")
    assert fetch(host, clients.cork, url) == "403"
    assert fetch(host, clients.cork, url, "direct") == "ConnectionRefusedError"
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind((CONTROLLER_ADDRESS, 53))
        resolver.settimeout(9)
        for user in (clients.cork.account, "root"):
            host.run(f"echo {user} > /dev/udp/{CONTROLLER_ADDRESS}/53", user=user, check=False)
        assert resolver.recv(99) == b"root\n"


@pytest.mark.tidy
def test_containers_are_held_to_the_list(clients, host, web):
    def fetches(name):
        command = shlex.join(["python3", "-c", FETCH])
        return f"{command} http://{name}:{web}/; {command} http://{CONTROLLER_ADDRESS}:{web}/ direct"

    host.run(f"cat > {clients.acme.workspace}/fetch.sh", stdin=fetches("acme.test"))
    assert "200\\nConnectionRefusedError" in chat(host, API_PORT, "sh fetch.sh")
    policy = json.loads(host.run(f"cat {clients.bolt.policy}/docker.json").stdout)
    # On the host's network, a container's user sends as a subordinate id.
    podman = [*policy["engine"], "run", "--rm", "--network=host", "--user=1000", policy["image"], "sh", "-c"]
    answer = entered(host, clients.bolt, *podman, fetches("www.bolt.test")).stdout
    assert answer.split() == ["200", "ConnectionRefusedError"]


@pytest.mark.tidy
def test_denied_shows_what_was_turned_away(clients, host, shared_project, web):
    cork = clients.cork
    for url in (f"http://acme.test:{web}/", f"http://cork.test:{web}/"):
        fetch(host, cork, url)
    fetch(host, cork, f"http://{CONTROLLER_ADDRESS}:{web}/", "direct")
    host.run(f"echo name > /dev/udp/{CONTROLLER_ADDRESS}/53", user=cork.account, check=False)
    fetch(host, clients.bolt, "http://link.bolt.test:8099/")
    rows = shared_project.json("denied", "cork")["cork"]["denied"]
    assert {(row["host"], row["port"], row["reason"]) for row in rows} >= {
        ("acme.test", web, "not on the allowlist"),
        (CONTROLLER_ADDRESS, web, "direct TCP"),
        (CONTROLLER_ADDRESS, 53, "direct DNS"),
    }
    assert not {row["host"] for row in rows} & {"cork.test", "localhost", "127.63.0.1", "239.255.63.1"}
    assert "link.bolt.test" in shared_project.cli("denied", "bolt").stdout


@pytest.mark.tidy
def test_it_fails_closed(clients, host, web):
    cork, url = clients.cork, f"http://cork.test:{web}/"
    units = f"hermes-stacks.firewall.{cork.account} hermes-stacks.proxy.{cork.account}"
    for flush in ("systemctl reload nftables", "systemctl restart nftables"):
        host.run(flush)
        assert [fetch(host, cork, url), fetch(host, cork, url, "direct")] == ["200", "ConnectionRefusedError"]
    host.run(f"systemctl stop {units}")
    assert fetch(host, cork, url) == fetch(host, cork, url, "direct") == "ConnectionRefusedError"
    host.run(f"systemctl start {units}")
    assert fetch(host, cork, url) == "200"


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(clients, host, sabotage):
    places = {"account.api": clients.acme, "account.disk": clients.bolt}
    sabotage.assert_caught(places.get(sabotage.check, clients.cork), host)


@pytest.mark.tidy
def test_a_full_workspace_leaves_the_memory_writable(clients, host):
    cork = clients.cork
    fill = entered(
        host, cork, "dd", "if=/dev/zero", f"of={cork.workspace}/big", "bs=1M", "count=65", check=False
    )
    assert "No space left" in fill.stderr
    entered(host, cork, "sh", "-c", "mkdir memories && echo 'likes tea' > memories/MEMORY.md")
    entered(host, cork, "rm", f"{cork.workspace}/big")


@pytest.mark.tidy
def test_the_disk_refuses_what_could_lose_files(clients, host):
    """Through the script, since each `up` would take half a minute."""
    cork, workspace = clients.cork, shlex.quote(clients.cork.workspace)
    folders = json.dumps(json.loads(host.run(f"cat {cork.data}/disk.json").stdout)["folders"])
    host.run(f"fallocate -l 30M {workspace}/big")
    assert "do not fit on a disk of 32 MiB" in disk(host, cork, "apply", "32", folders).stderr
    host.run(f"mountpoint {workspace} && rm {workspace}/big")

    host.run(f"umount {workspace}; touch {workspace}/stray")
    assert "would hide" in disk(host, cork, "mount").stderr
    host.run(f"rm {workspace}/stray")

    assert disk(host, cork, "remove").returncode == 0
    host.run(f"! mountpoint {workspace} && grep before {workspace}/old && fallocate -l 70M {workspace}/big")
    assert "do not fit" in disk(host, cork, "apply", "64", folders).stderr
    entered(host, cork, "rm", f"{cork.workspace}/big")
    assert disk(host, cork, "apply", "64", folders).returncode == 0
    host.run(f"mountpoint {workspace} && grep before {workspace}/old")


def test_one_client_moves_while_another_leaves(clients, host, shared_project, tmp_path):
    cork, bolt = clients.cork, clients.bolt
    entered(host, bolt, "sh", "-c", f"echo kept > {bolt.workspace}/note")
    entered(host, cork, "sh", "-c", "mkdir -p memories && echo 'likes tea' > memories/MEMORY.md")
    chat(host, API_PORT, "echo mine > note")
    with ThreadPoolExecutor() as pool, start_host(prepared=True) as second:
        leaving = pool.submit(bolt.destroy)
        cork.destroy()
        shared_project.cli("backup", "cork", "--out", tmp_path / "cork.tar")
        cork.change(host=second.name)
        cork.up()
        shared_project.cli("restore", "cork", tmp_path / "cork.tar")
        moved = entered(second, cork, "cat", f"{cork.workspace}/old", "memories/MEMORY.md").stdout
        assert moved == "before\nlikes tea\n"
        leaving.result()

        assert host.run(f"cat {bolt.workspace}/note").stdout == "kept\n"
        shared_project.cli("purge", "bolt", "--confirm", "bolt")
        left = "nft list tables; findmnt -l; ls /etc/systemd/system /var/lib/hermes-stacks; cat /etc/passwd"
        assert "bolt" not in host.run(left).stdout
        assert "mine" in chat(host, API_PORT, "cat note")
        shared_project.cli("drift", "acme", "cork", "--deep")
        cork.change(host=host.name)
        advice = shared_project.cli("purge", "cork", "--confirm", "cork").stdout
        assert f"cork is up on {second.name}" in advice
        assert "--retire" not in advice
    host.run("nft list table inet admin | grep -q 'tcp dport 7 drop'")
    assert host.run("systemctl is-active squid", check=False).stdout == "inactive\n"
