"""`account.egress` with systemd-resolved and nscd, on a stand-in for Ubuntu."""

import shlex

import pytest

from tests.lab import start_host
from tests.support import Sabotage, lab_values

pytestmark = pytest.mark.lab

SOCKET = "/run/systemd/resolve/io.systemd.Resolve"
GUARD = "systemctl start hermes-stacks.resolvers"
BUS_POLICY = "/etc/dbus-1/system.d/hermes-stacks-resolvers.conf"
FIREWALL = "systemctl restart hermes-stacks.firewall.$account"
# Only systemd-resolved knows this name.
NAME, ADDRESS = "_localdnsstub", "127.0.0.53"
WAYS = {
    "varlink": f'varlinkctl call {SOCKET} io.systemd.Resolve.ResolveHostname \'{{"name": "{NAME}"}}\'',
    "D-Bus": "busctl call org.freedesktop.resolve1 /org/freedesktop/resolve1 org.freedesktop.resolve1.Manager"
    f" ResolveHostname isit 0 {NAME} 0 0",
    "the C library": f"getent hosts {NAME}",
}
SABOTAGE = [
    Sabotage("account.egress", "resolved's socket open to all", f"chmod 666 {SOCKET}", GUARD, finding=SOCKET),
    Sabotage(
        "account.egress",
        "nscd's socket closed to the account alone",
        "chmod 666 /run/nscd/socket; setfacl -m u:$account:- /run/nscd/socket",
        GUARD,
        finding="a container's user",
    ),
    Sabotage(
        "account.egress",
        "no D-Bus policy",
        f"rm {BUS_POLICY}; systemctl reload dbus",
        GUARD,
        finding="over D-Bus",
    ),
    Sabotage(
        "account.egress",
        "the stub let through",
        f"sed -i.old '/chain account/a ip daddr {ADDRESS} accept' $policy/firewall*.nft; {FIREWALL}",
        f"for f in $policy/firewall*.nft; do mv $f.old $f; done; {FIREWALL}",
        finding=f"{ADDRESS} port 53",
    ),
]


@pytest.fixture(scope="module")
def host():
    with start_host("like-ubuntu-24.04", prepared=True) as started:
        started.run("DEBIAN_FRONTEND=noninteractive apt-get install --yes libnss-resolve nscd")
        # Installed on a running host, resolved started before D-Bus had its policy.
        started.run("systemctl reload dbus && systemctl restart systemd-resolved nscd")
        started.run("ufw disable")  # the lab's own tries during a reboot would use up its limit
        yield started


@pytest.fixture(scope="module")
def stack(shared_project, host):
    values = lab_values(host, backend="local", account={"egress": {"allow": ["inside.localhost"]}})
    made = shared_project.stack("acme", values)
    assert {check["status"] for check in made.up()["checks"]} == {"passed"}
    made.denied_by_the_proof = shared_project.json("denied", "acme")["acme"]["denied"]
    return made


def answered(host, user):
    """The ways on which a name is looked up for a user, who may be a bare id."""
    become = f"setpriv --reuid={user} --regid=65534 --clear-groups sh -c"
    return {
        way
        for way, ask in WAYS.items()
        if not host.run(f"{become} {shlex.quote(ask)}", check=False).returncode
    }


def assert_closed(host, stack):
    subordinate = host.run(f"grep ^{stack.account}: /etc/subuid | cut -d: -f2").stdout.strip()
    assert answered(host, "admin") == set(WAYS)
    assert answered(host, stack.account) == answered(host, subordinate) == set()


@pytest.mark.tidy
def test_only_the_account_and_its_subordinate_ids_are_shut_out(host, stack):
    assert stack.denied_by_the_proof == []
    assert_closed(host, stack)


@pytest.mark.tidy
def test_the_proxy_still_looks_names_up(host, stack):
    """The name is systemd-resolved's, for loopback: the proxy can refuse its address only once it has it."""
    request = f"{stack.policy}/enter curl -si --noproxy '' http://inside.localhost:9/"
    assert "X-Denied-For: address" in host.run(request, user=stack.account).stdout


@pytest.mark.tidy
def test_a_new_account_is_let_in(host, stack):
    host.run(f"useradd later; timeout 60 sh -c 'until getfacl {SOCKET} | grep -q later; do sleep 0.1; done'")
    assert answered(host, "later") == set(WAYS)
    # An id with no account, as a unit with DynamicUser= has, still has the stub.
    assert "the C library" in answered(host, 61234)
    assert stack.drift()["drift"] == {}


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(host, stack, sabotage):
    sabotage.assert_caught(stack, host)


@pytest.mark.tidy
def test_it_outlasts_a_restart_and_a_reboot(host, stack):
    host.run("systemctl restart systemd-resolved nscd")
    assert_closed(host, stack)
    host.reboot()
    assert_closed(host, stack)
    assert stack.verify("--only", "account.egress")["account.egress"]["status"] == "passed"


def test_it_holds_with_dbus_broker_too(host, stack):
    """Which, unlike dbus-daemon, serves ids that have no account."""
    host.run("DEBIAN_FRONTEND=noninteractive apt-get install --yes dbus-broker")
    host.reboot()
    host.run("pgrep -x dbus-broker")
    assert_closed(host, stack)


def test_without_egress_the_host_is_as_it_was(host, stack):
    stack.change(account={"egress": None, "mode": "dedicated"})
    stack.up()
    assert answered(host, stack.account) == set(WAYS)
    assert (
        host.run(f"getfacl --skip-base -R /run/systemd/resolve /run/nscd; stat -c %a {SOCKET}").stdout
        == "666\n"
    )
    mentions = "grep -rls --exclude-dir=generations hermes-stacks.resolvers /etc /usr/local/libexec"
    assert host.run(f"{mentions}; ls /etc/dbus-1/system.d").stdout == ""
