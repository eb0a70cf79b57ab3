"""Each conversion, on a sample that a release stored."""

import json
import tarfile

import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.host_agent.backup.archive import ACCOUNT, Damaged, Reader
from hermes_stacks.hosts.generation import FORMAT, Generation
from hermes_stacks.migrations.host.generation_record import upgraded
from hermes_stacks.plan.planner import make_plan
from hermes_stacks.plan.stored import StoredPlan
from tests.support.offline import secrets
from tests.support.release import RELEASED

POLICY = "/etc/hermes-stacks/kept"
OWN = {"backend": "local", "install": {"pypi": "0.19.0"}}


def released_record():
    with tarfile.open(RELEASED / "0.2.0/host.tar.gz") as archive:
        return json.load(archive.extractfile(f"{POLICY}/generations/2/record.json"))


def test_the_stack_file_of_0_1_0_becomes_the_newest_schema_and_keeps_its_places(load):
    context = load((RELEASED / "0.1.0/Pulumi.kept.yaml").read_bytes(), "kept")
    with tarfile.open(RELEASED / "0.1.0/host.tar.gz") as archive:
        claimed = json.load(archive.extractfile(f"{POLICY}/claim.json"))["paths"]
    assert context.stack.schema_ == 2
    assert {"home": context.layout.home, "workspace": context.layout.workspace} == claimed


def test_schema_1_keeps_its_home_in_your_own_account_and_its_scanner(load):
    old, new = (make_plan(load(OWN | schema)) for schema in ({}, {"schema": 2}))
    assert old.layout.home == "${HOME}/.hermes/profiles/acme" != new.layout.home
    assert StoredPlan.of(old, OWN).plan().layout == old.layout
    assert load(OWN | {"home": "~/mine"}).layout.home == "${HOME}/mine"
    assert old.config["security"] == new.config["security"] | {"tirith_enabled": True}
    without = make_plan(load(OWN | {"settings": {"security": {"tirith_enabled": False}}}))
    assert without.config == new.config


def test_schema_1_gets_todays_refusals(load):
    with pytest.raises(InvalidStack, match="knows no provider"):
        load(OWN | {"model": {"provider": "nobody", "name": "m"}})


def test_install_branch_is_dropped(load):
    install = {"commit": "a" * 40, "version": "0.23.1"}
    assert (
        load(OWN | {"install": install | {"branch": "main"}}).stack == load(OWN | {"install": install}).stack
    )


def test_the_record_of_0_2_0_is_read_whole_and_no_longer_counts_as_proof():
    record = released_record()
    generation = Generation.read(upgraded(record), POLICY)
    assert (record["format"], generation.format, generation.number) == (1, FORMAT, 2)
    assert (generation.checks, generation.plan.config) == (record["checks"], record["plan"]["config"])
    assert "left Hermes itself unconfined" in generation.void_because
    assert upgraded(upgraded(record)) == upgraded(record)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_backup_is_read_whole_and_a_cut_one_is_not(release):
    backup = (RELEASED / release / "backup.tar").read_bytes()
    reader = Reader([backup])
    files = {
        (entry.part, *entry.steps): (entry.info.uname, entry.content.read())
        for entry in reader
        if entry.content
    }
    assert files == {
        ("memory", "memories", "MEMORY.md"): (ACCOUNT, b"tea\n"),
        ("workspace", "note"): (ACCOUNT, b"kept\n"),
    }
    assert (reader.manifest["stack"], reader.notes["workspace"]["entries"]) == ("kept", 1)
    used = len(backup.rstrip(b"\0"))
    for length in range(0, used, 128):
        with pytest.raises(Damaged):
            Reader([backup[:length]]).checked()


def test_a_record_of_0_2_0_gets_the_services_that_today_s_plan_has(load):
    values = OWN | {"host": "gw1", "gateway": {}, "account": {"egress": {"allow": []}}}
    values |= {"backup": {"repository": "/srv/backups"}, "secrets": secrets("HERMES_BACKUP_PASSWORD")}
    today = StoredPlan.of(make_plan(load(values)), values)
    converted = upgraded({"format": 1, "plan": today.tree | {"services": []}})["plan"]
    assert StoredPlan.of(StoredPlan.model_validate(converted).plan(), values).services == today.services
    assert len(today.services) == 3
