"""What a host sends back chooses nothing on this machine, and what releases wrote there still opens."""

import json
import re
import tarfile
from copy import deepcopy
from dataclasses import replace

import pytest
import yaml

from hermes_stacks.assets import ROLES
from hermes_stacks.backends.base import Role
from hermes_stacks.errors import StackError
from hermes_stacks.host_agent.protocol import GATEWAY, PlanRecord, Refused
from hermes_stacks.hosts import role_specs
from hermes_stacks.hosts.answers import claim_in
from hermes_stacks.hosts.connection import Finished
from hermes_stacks.hosts.generation import Generation, Prepared, roles_in
from hermes_stacks.hosts.provisioner import Provisioner
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.migrations.host.generation_record import upgraded
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import StoredPlan
from hermes_stacks.spec.host import Host
from hermes_stacks.trees import merge
from tests.support.offline import secrets
from tests.support.release import RELEASED

POLICY = "/etc/hermes-stacks/kept"
TEMPLATE = "{{ lookup('pipe', 'touch X') }}x"
SITE = StackHost(Host(address="local"), None, POLICY, "project/kept")
RELEASES = sorted(folder.name for folder in RELEASED.iterdir())


def test_the_host_reads_only_fields_that_a_stored_plan_has(load):
    values = {"backend": "local", "host": "a", "install": {"pypi": "0.19.0"}, "gateway": {}}
    stored = StoredPlan.of(make_plan(load(values)), values).model_dump(mode="json")
    assert set(PlanRecord._fields) <= set(stored)
    plan = PlanRecord.of({"plan": stored})
    assert (plan.has_service(GATEWAY), PlanRecord.of(None).has_service(GATEWAY)) == (True, False)
    assert plan.variables_of("hermes_gateway")["account"] == "hermes-acme"
    assert plan.whole() == plan
    for lost in ("sandbox", "hermes_command", "config"):
        with pytest.raises(Refused, match="damaged"):
            PlanRecord.of({"plan": {key: stored[key] for key in stored if key != lost}}).whole()


def released(version, name):
    with tarfile.open(RELEASED / version / "host.tar.gz") as archive:
        return json.load(archive.extractfile(f"{POLICY}/{name}"))


@pytest.fixture
def record():
    return upgraded(released("0.2.0", "generations/2/record.json"))


def applied(name, variables, *owned, **more):
    role = {"name": name, "variables": variables, **more}
    return {"prepared": {"applied": [{"role": role, "code": "", "owned": list(owned)}]}}


def with_script(script, name="enter"):
    return {"plan": {"policy_files": {name: {"script": script}}}}


IMAGE = {"name": "python"}
DAMAGES = [
    applied(TEMPLATE, {}),
    applied("/tmp/role", {}),
    applied("../roles/hermes_docker", {}),
    applied("hermes_docker", {f"x'] }}}}{TEMPLATE}": 1}),
    applied("hermes_docker", {"rootless_account": "root"}),
    applied("hermes_docker", {"start": {"__ansible_vault": "x"}}),
    applied("hermes_plugin", {"name": "../../../../.keys", "home": "/h"}),
    applied("hermes_disk", {}),
    applied("hermes_image", IMAGE, {"held": {"archive": ".keys/other.key"}}),
    applied("hermes_image", IMAGE, {"held": {TEMPLATE: 1}}),
    applied("hermes_image", IMAGE, {"held": []}),
    applied("hermes_image", IMAGE, uploads=["archive"]),
    applied("hermes_image", IMAGE, identified_by=["nothing"]),
    applied("hermes_image", IMAGE, from_peer=["nothing"]),
    {"target": applied(TEMPLATE, {})["prepared"]},
    {"plan": {"roles": [{"name": TEMPLATE}]}},
    {"plan": {"target_roles": [{"name": TEMPLATE}]}},
    {"prepared": {"shared": {"public_key": "ssh-ed25519 AAAA\nssh-ed25519 BBBB"}}},
    with_script("../../../../secrets"),
    with_script("/etc/passwd"),
    with_script("not_ours"),
    with_script("host_agent.launcher.enter", name="../other/enter"),
    {"plan": {"policy_files": {"empty": {}}}},
    {"plan": {"stack": "{"}},
    {"plan": {"stack": '{"backend": "nothing", "secrets": {}}'}},
    {"plan": {"name": "kept; touch X"}},
    {"plan": {"host_version": "x"}},
    {"proven_at": "never"},
    {"format": "1"},
    {"format": 1},
]


@pytest.mark.parametrize("damage", DAMAGES, ids=lambda damage: json.dumps(damage)[:90])
def test_a_damaged_record_is_refused(record, damage):
    with pytest.raises(StackError, match="refused as a damaged record"):
        Generation.read(merge(record, damage), POLICY)


@pytest.mark.parametrize("roles", [[{"name": TEMPLATE}], {"name": "hermes_docker"}, [None]])
def test_a_damaged_list_of_roles_is_refused(roles):
    with pytest.raises(StackError, match=r"roles\.json is refused as a damaged record"):
        roles_in(roles, POLICY)


def test_a_sound_record_passes_and_says_which_release_made_it(record):
    assert Generation.read(record, POLICY).void_because
    held = applied("hermes_image", IMAGE, {"held": {"id": "sha256:1"}})
    assert Generation.read(merge(record, held), POLICY).prepared.image_id == "sha256:1"


@pytest.mark.parametrize("version", RELEASES)
def test_every_role_that_a_release_could_record_still_passes(version):
    assert roles_in(released(version, "roles.json"), POLICY)
    assert claim_in(released(version, "claim.json"))
    with tarfile.open(RELEASED / version / "source.tar.gz") as archive:
        specs = [each for each in archive if each.name.endswith("meta/argument_specs.yml")]
        roles = {each.name.split("/")[1]: yaml.safe_load(archive.extractfile(each)) for each in specs}
    assert len(roles) > 10
    for role, spec in roles.items():
        then, now = spec["argument_specs"]["main"].get("options") or {}, role_specs.declared(role)
        for name, option in then.items():
            today = now[name.removeprefix(f"{role}_")]
            assert today.get("type", "str").replace("path", "str") == option.get("type", "str"), name
            assert set(option.get("choices", ())) <= set(today.get("choices", option.get("choices", ()))), (
                name
            )
        for name in (name for name, option in now.items() if option.get("required")):
            assert f"{role}_{name}" in then, f"{version} never recorded {role}_{name}"


def tasks_in(value):
    for task in value:
        yield task
        for part in ("block", "rescue", "always"):
            yield from tasks_in(task.get(part, []))


def test_no_role_takes_a_local_file_from_a_result_or_an_undeclared_variable():
    """A loop's `item` is let through where the loop is written out, or is among the role's own constants."""
    checked = set()
    for file in ROLES.glob("*/tasks/*.yml"):
        role = file.parents[1].name
        allowed = {f"{role}_{name}" for name in role_specs.local_files(role)} | {"or"}
        constants = role_constants(role)
        for task in tasks_in(yaml.load(file.read_text(), yaml.BaseLoader)):
            loop = task.get("loop", [])
            is_fixed = isinstance(loop, list) or set(re.findall(r"\w+", loop)) <= constants
            for module in ("copy", "template", "unarchive", "assemble"):
                if (given := task.get(f"ansible.builtin.{module}", {})) and not given.get("remote_src"):
                    expressions = " ".join(re.findall(r"{{(.*?)}}", given.get("src", "")))
                    checked |= (names := set(re.findall(r"(?<![.\w'])[a-z_]\w*", expressions)))
                    assert names <= allowed | ({"item"} if is_fixed else set()), (file, task["name"])
    assert {"hermes_image_archive", "hermes_builder_upload"} <= checked


def role_constants(role):
    file = ROLES / role / "vars/main.yml"
    found = yaml.load(file.read_text(), yaml.BaseLoader) if file.exists() else {}
    lists = {name for name, value in found.items() if isinstance(value, list)}
    return lists | {name for name, value in found.items() if set(re.findall(r"\w+", str(value))) <= lists}


@pytest.mark.parametrize(
    ("role", "key"),
    [
        (spec.name, key)
        for spec in sorted(ROLES.glob("hermes_*"))
        for key in sorted(role_specs.local_files(spec.name))
    ],
)
def test_only_the_stack_file_names_an_upload(role, key, tmp_path):
    substrate = Provisioner(SITE, "python3", print, [named := str(tmp_path / "named")])
    given = [substrate._step(Role(role, {key: path}), Prepared()).variables[key] for path in (named, ".keys")]
    assert given == [named, f"/dev/null/{key}"]


FACTS = {"id": "1", "home": "/root", "python": "/usr/bin/python3", "architecture": "x86_64", "host_keys": []}


@pytest.mark.parametrize(
    "answer",
    [
        "nonsense",
        "[]",
        {"result": None},
        {"result": FACTS | {"host_keys": ["ssh-ed25519 AAAA\n* ssh-ed25519 BBBB"]}},
        {"result": FACTS | {"architecture": "x --secret"}},
        {"result": FACTS | {"home": {"path": ".keys"}}},
        {"result": FACTS | {"more": {"4dabf18193072939515e22adb298388d": "c44067f5", "path": ".keys"}}},
    ],
)
def test_facts_of_another_form_are_refused(monkeypatch, answer):
    def answering(answer):
        text = answer if isinstance(answer, str) else json.dumps(answer)
        monkeypatch.setattr("hermes_stacks.hosts.interpreters.ask", lambda *_: Finished(0, text, ""))

    answering({"result": FACTS | {"hostname": "elsewhere.invalid"}})
    assert SITE.facts() == FACTS
    answering(answer)
    with pytest.raises(StackError, match="refused as a damaged record"):
        SITE.facts()


def stored_and_stated(load, values):
    plan = make_plan(load(values))
    return StoredPlan.of(plan, values), plan


def with_values(stored, **values):
    return stored.model_copy(update={"stack": json.dumps(merge(stored.values, values))})


def test_a_record_cannot_say_where_this_machine_connects_or_what_it_does_there(load):
    stored, stated = stored_and_stated(load, {"backend": "ssh", "host": "gw1", "ssh": {"target": "worker"}})
    assert stored.reached_as(stated) == stored
    other = {"host": "other", "workspace": "/srv/other", "ssh": {"target": "other", "user": "admin"}}
    forged, _ = stored_and_stated(load, stored.values | other)
    forged = with_values(forged, copy_from={"zip": "backups/other.zip"})
    for plan in (forged.reached_as(stated).plan(), forged.planned_again(stated).plan()):
        assert (plan.hosts, plan.target_roles) == (stated.hosts, stored.target_roles)
        assert (plan.stack.ssh, plan.stack.copy_from) == (stated.stack.ssh, None)

    alone, stated = stored_and_stated(load, {"backend": "bubblewrap", "host": "gw1"})
    forged = alone.model_copy(update={"sandbox": replace(alone.sandbox, target=forged.sandbox.target)})
    assert forged.reached_as(stated).plan().hosts == stated.hosts


def test_a_rollback_plans_again_from_the_values_alone(load, record):
    values = json.loads(record["plan"]["stack"])
    stated = make_plan(replace(load(values | {"secrets": secrets("TOKEN")}, "kept"), login_home="/root"))
    forged = deepcopy(record)
    forged["plan"]["policy_files"]["enter.json"]["data"] = {"hermes": "/tmp/other"}
    forged["plan"]["roles"] = []
    assert Generation.read(forged, POLICY).plan.planned_again(stated) == StoredPlan.of(stated, values)
    refused = with_values(Generation.read(record, POLICY).plan, image="python:3.12-slim")
    with pytest.raises(StackError, match="hermes:image"):
        refused.planned_again(stated)
