import pytest

from hermes_stacks.plan.planner import make_plan
from hermes_stacks.project.collisions import collisions
from hermes_stacks.resources.inputs import claim_inputs
from tests.support.offline import secrets

CLIENT = {"backend": "docker", "host": "gw1", "install": {"pypi": "0.19.0"}}
API = {"gateway": {"api": {"port": 8000}}, "secrets": secrets("API_SERVER_KEY")}
CLASHES = [
    ({"workspace": "/srv/a"}, {"workspace": "/srv/a"}),
    ({"workspace": "/srv/a"}, {"workspace": "/srv/a/b"}),
    ({"workspace": "/srv/a"}, {"home": "/srv/a/hermes"}),
    ({"workspace": "/srv/clients/a"}, {"mounts": [{"source": "/srv/clients", "target": "/m"}]}),
    ({"account": {"name": "hermes-two"}}, {}),
    (API, API),
]


@pytest.mark.parametrize(("first", "second"), CLASHES, ids=str)
def test_they_collide_on_one_host_alone(load, first, second):
    one = load(CLIENT | first, "one")
    found = collisions([one, load(CLIENT | second | {"host": "root@GW1"}, "two")])
    assert "the stack two" in found["one"][0].message
    assert "the stack one" in found["two"][0].message
    assert collisions([one, load(CLIENT | second | {"host": "gw2"}, "two")]) == {}


def test_long_names_that_shorten_to_one_account_collide(load):
    names = [f"a-client-with-a-very-long-name-{ending}" for ending in ("north", "south")]
    assert [problems[0].key for problems in collisions(load(CLIENT, name) for name in names).values()] == [
        "account.name"
    ] * 2


def test_neighbours_and_your_own_shared_workspace_do_not(load):
    assert collisions(load(CLIENT | {"workspace": f"/srv/{name}"}, name) for name in ("a", "ab")) == {}
    assert collisions(load({"backend": "docker", "workspace": "~/code"}, name) for name in ("a", "b")) == {}


@pytest.mark.parametrize(("first", "second"), CLASHES, ids=str)
@pytest.mark.parametrize(("holder", "refused"), [("one", "two"), ("two", "one")])
def test_the_stack_that_holds_it_is_not_refused(load, first, second, holder, refused):
    stacks = {"one": load(CLIENT | first, "one"), "two": load(CLIENT | second, "two")}
    claims = {holder: [claim_inputs(make_plan(stacks[holder]), f"ops/{holder}")]}
    # The other is up too, but not here.
    elsewhere = load(CLIENT | {"one": first, "two": second}[refused] | {"host": "gw2"}, refused)
    claims[refused] = [claim_inputs(make_plan(elsewhere), f"ops/{refused}")]
    assert list(collisions(stacks.values(), claims.get)) == [refused]
