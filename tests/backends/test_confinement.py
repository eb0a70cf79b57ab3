"""What `account.limits`, `account.egress` and `account.isolated` ask of a host, and what is refused."""

from ipaddress import ip_address, ip_network

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.plan.endpoints import named_endpoints
from hermes_stacks.plan.planner import make_plan
from tests.support.offline import secrets

SERVER = {"backend": "local", "host": "admin@gw1", "install": {"pypi": "0.19.0"}}
EGRESS = {"account": {"egress": {"allow": []}}}
SSH = {"backend": "ssh", "ssh": {"target": "admin@worker", "address": "10.0.0.7", "port": 22}}
DAYTONA = {"backend": "daytona", "secrets": secrets("DAYTONA_API_KEY")}


def custom(url):
    return {"model": {"provider": "custom", "name": "m", "base_url": url}}


def platform(name, *needed):
    return {"gateway": {name: {"public": True}}, "secrets": secrets(*needed)}


def by_name(roles):
    return {role.name: role.variables for role in roles}


@pytest.fixture
def plan(load):
    return lambda values: make_plan(load(SERVER | values))


@pytest.mark.parametrize(
    ("values", "key"),
    [
        (EGRESS | {"host": "local"}, "account.egress"),
        ({"host": "local", "account": {"isolated": True}}, "account.isolated"),
        ({"host": "local", "account": {"limits": {"disk": "1GiB"}}}, "account.limits"),
        ({"account": {"limits": {"disk": "8MiB"}}}, "account.limits.disk"),
        ({"account": {"limits": {"processes": 2}}}, "account.limits.processes"),
        *(
            ({"private_networks": [each]}, "private_networks[0]")
            for each in (
                "lan",
                "0.0.0.0/0",
                "8.8.8.8",
                "127.0.0.1",
                "::1",
                "10.0.0.0/7",
                "fe80::1%x",
                10,
                None,
            )
        ),
        *(
            ({"account": {"egress": {"allow": [name]}}}, "account.egress.allow[0]")
            for name in ("*", "10.0.0.1", "https://a.com", "a.com b.com", "a.*.com", "a.com|.*")
        ),
        (EGRESS | DAYTONA, "account.egress"),
        (DAYTONA | {"account": {"limits": {"disk": "1GiB"}}}, "account.limits.disk"),
        (EGRESS | SSH | {"ssh": {"target": "worker"}}, "account.egress"),
        (EGRESS | SSH | {"ssh": {"target": "worker", "address": "worker.lan"}}, "account.egress"),
        (EGRESS | SSH | {"ssh": {"target": "worker", "address": "10.0.0.7"}}, "account.egress"),
        (EGRESS | platform("mattermost", "MATTERMOST_URL", "MATTERMOST_TOKEN"), "gateway.mattermost"),
        (EGRESS | platform("signal", "SIGNAL_HTTP_URL", "SIGNAL_ACCOUNT"), "account.egress.allow"),
        (EGRESS | {"model": {"provider": "bedrock", "name": "m"}}, "account.egress.allow"),
        *((EGRESS | custom(url), "model.base_url") for url in ("https://.*/v1", "https://a.com:x/v1")),
        (EGRESS | {"env": {"HTTPS_PROXY": "http://mine"}}, "env.HTTPS_PROXY"),
    ],
)
def test_refusals(load, values, key):
    with pytest.raises(InvalidStack) as refusal:
        load(SERVER | values)
    assert key in [problem.key for problem in refusal.value.problems]


@pytest.mark.parametrize(
    ("values", "hosts"),
    [
        ({}, []),
        ({"account": {"egress": {"allow": ["B.com", "*.a.com", "b.com"]}}}, ["*.a.com", "b.com"]),
        (
            {"model": {"provider": "openrouter", "name": "m"}, "secrets": secrets("OPENROUTER_API_KEY")},
            ["openrouter.ai"],
        ),
        (custom("https://LLM.example.com:8443/v1"), ["llm.example.com"]),
        (custom("http://localhost:11434/v1"), ["localhost port 11434"]),
        (platform("telegram", "TELEGRAM_BOT_TOKEN"), ["api.telegram.org"]),
        ({"backend": "docker", "image": "images.example.com:5000/box"}, []),
        (SSH, ["10.0.0.7 port 22"]),
    ],
)
def test_what_is_allowed_is_listed(plan, values, hosts):
    assert plan(EGRESS | values).allowed_hosts == hosts


def test_a_model_at_an_address_is_reached_without_the_proxy(plan):
    made = plan(EGRESS | custom("http://10.0.0.9:8000/v1"))
    firewall = by_name(made.roles)["hermes_firewall"]
    assert firewall["direct"] == [{"address": "10.0.0.9", "port": 8000}]
    assert firewall["proxy"]["hosts"] == []
    assert "10.0.0.9" in made.env["NO_PROXY"].split(",")


def test_a_target_gets_the_list_and_the_disk_but_not_the_ways_to_the_model(plan):
    account = {"egress": {"allow": ["a.com"]}, "limits": {"disk": "1GiB"}, "host_ports": [5432]}
    made = plan(SSH | custom("https://llm.example.com/v1") | {"account": account})
    near, far = by_name(made.roles), by_name(made.target_roles)
    assert near["hermes_firewall"]["proxy"]["hosts"] == ["a.com", "llm.example.com"]
    assert (far["hermes_firewall"]["proxy"]["hosts"], far["hermes_firewall"]["named"]) == (["a.com"], [])
    assert far["hermes_firewall"]["direct"] == [{"address": "", "port": 5432}]
    assert "hermes_disk" not in near
    assert far["hermes_disk"]["folders"] == {"workspace": made.workspace}


@pytest.mark.parametrize("limits", ["unlimited", {"memory": "unlimited", "disk": "unlimited"}])
def test_unlimited_asks_nothing_of_the_host(plan, limits):
    assert plan({"account": {"limits": limits}}).roles == plan({}).roles


def test_isolation_alone_needs_no_proxy(plan):
    made = plan({"account": {"isolated": True, "host_ports": [5432]}})
    firewall = by_name(made.roles)["hermes_firewall"]
    assert "proxy" not in firewall
    assert firewall["direct"] == [{"address": "", "port": 5432}]
    assert made.allowed_hosts is None
    assert "HTTPS_PROXY" not in made.env


@pytest.mark.parametrize(
    ("listed", "opened"),
    [
        ([], ""),
        (["192.168.1.9/24", "192.168.1.0/25"], "192.168.1.1"),
        (["100.64.0.0/10", "169.254.0.0/16", "fc00::/7"], "100.64.0.1 169.254.7.7 fd77::1"),
        ("169.254.169.254", "169.254.169.254"),
    ],
)
def test_only_listed_networks_are_open_and_metadata_only_by_its_own_address(plan, listed, opened):
    private = """10.0.0.1 172.16.0.1 192.168.1.1 192.168.2.1 100.64.0.1 169.254.7.7 127.0.0.1 224.0.0.251
        fd77::1 fe80::1 ::1 169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254"""
    refused = by_name(plan({"private_networks": listed}).roles)["hermes_firewall"]["refused"]
    public = ["203.0.113.7", "2001:db8::7"]
    assert {
        each
        for each in (*private.split(), *public)
        if not any(ip_address(each) in ip_network(network) for network in refused)
    } == {*opened.split(), *public}


@pytest.mark.parametrize(
    ("values", "endpoints"),
    [
        (custom("http://localhost:11434/v1"), {("", 11434)}),
        (custom("http://[fd77::1]/v1"), {("fd77::1", 80)}),
        ({"model": {"provider": "lmstudio", "name": "m"}}, {("127.0.0.1", 1234)}),
        ({"agent": {"mcp": {"a": {"url": "https://Tools.lan/mcp"}}}}, {("tools.lan", 443)}),
        ({"settings": {"custom_providers": [{"base_url": "http://10.0.0.9:81"}]}}, {("10.0.0.9", 81)}),
        ({"settings": {"browser": {"cdp_url": "http://a;b/"}, "security": {"x": "http://10.0.0.9"}}}, set()),
        ({"backend": "docker", "image": "images.lan:5000/box"}, {("images.lan", 5000)}),
    ],
)
def test_what_the_stack_names_stays_reachable(plan, values, endpoints):
    firewall = by_name(plan(values).roles)["hermes_firewall"]
    assert {tuple(each.values()) for each in firewall["direct"] + firewall["named"]} == endpoints


@pytest.mark.parametrize(("version", "ports"), [("0.19.0", [2019, 3978]), ("0.22.2", [2019])])
def test_teams_and_caddys_admin_port_are_kept_on_loopback(plan, version, ports):
    values = platform("teams", "TEAMS_CLIENT_ID", "TEAMS_CLIENT_SECRET", "TEAMS_TENANT_ID")
    values["gateway"]["teams"] |= {"port": 3978, "domain": "a.example.com"}
    made = plan(values | {"install": {"existing": "/opt/h/hermes", "version": version}})
    assert by_name(made.roles)["hermes_firewall"]["loopback_ports"] == ports


LOGIN = {"secrets": secrets("REGISTRY_USERNAME", "REGISTRY_PASSWORD")}


@pytest.mark.parametrize(
    ("values", "fetcher", "has_login"),
    [
        ({}, "account", False),
        ({"secrets": secrets("REGISTRY_USERNAME")}, "account", False),
        (LOGIN | {"host": "local"}, "account", False),
        (EGRESS, "builder", False),
        (LOGIN, "builder", True),
        (LOGIN | {"docker": {"runtime": "podman", "daemon": "existing"}}, "builder", True),
        (LOGIN | {"docker": {"daemon": "system"}}, "root", True),
    ],
)
def test_the_account_pulls_only_with_an_open_network_and_no_login(plan, values, fetcher, has_login):
    image = by_name(plan({"backend": "docker"} | values).roles)["hermes_image"]
    assert (image.get("fetcher", "account"), "login_pipe" in image) == (fetcher, has_login)


def test_a_credential_that_the_stack_shows_to_hermes_is_not_hidden_again(load, tmp_path):
    def hidden(*shown):
        made = make_plan(load({"backend": "bubblewrap", "wall": {"show": list(shown)}}))
        return {path.rpartition("/")[2] for path in made.policy_files["enter.json"]["data"]["wall"]["hidden"]}

    assert hidden() - hidden("~/.aws") == {".aws"}
    with pytest.raises(InvalidStack, match="encryption keys"):
        hidden(str(tmp_path))


def test_a_socks_proxy_without_a_port_is_reached_on_the_usual_one(load):
    context = load(
        {"backend": "docker", "host": "gw1", "settings": {"browser": {"proxy": "socks5://10.0.0.9"}}}
    )
    assert named_endpoints(context) == [("10.0.0.9", 1080)]
