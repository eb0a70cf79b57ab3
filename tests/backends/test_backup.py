import pytest

from hermes_stacks.errors import InvalidStack
from hermes_stacks.host_agent.backup.backup_names import BACKUP_SECRETS
from hermes_stacks.plan import changes
from hermes_stacks.plan.planner import make_plan
from tests.support.offline import secrets

HOST_KEY = "ssh-ed25519 AAAAC3Nz"
STACK = {"backend": "bubblewrap", "host": "gw1", "secrets": secrets(*BACKUP_SECRETS)}


@pytest.mark.parametrize("backup", [None, {"repository": "s3:https://s3.example.com/agents/acme"}])
def test_the_repositorys_secrets_never_reach_hermes(load, backup):
    assert make_plan(load(STACK | {"backup": backup})).secret_env == {}
    with pytest.raises(InvalidStack, match="HERMES_BACKUP_PASSWORD"):
        load(STACK | {"backup": backup, "env": {"MINE": {"secret": "HERMES_BACKUP_PASSWORD"}}})


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"backup": {"repository": "s3:https://id:SeCrEt@s3.example.com/a"}}, "without credentials"),
        ({"backup": {"repository": "backups"}}, "is not an address"),
        ({"backup": {"repository": "/srv/../b"}}, "contains `..`"),
        ({"backup": {"repository": "sftp:-oProxyCommand=x@h:/b"}}, "is not an address"),
        ({"backup": {"repository": "sftp:me@nas:/b"}}, "host_key: is required"),
        ({"backup": {"repository": "/var/lib/hermes-stacks/acme/b"}}, "`purge` deletes"),
        ({"backup": {"repository": "/srv/b", "schedule": "nightly"}}, "write hourly, daily"),
        ({"backup": {"repository": "/srv/b", "keep": {"daily": 0}}}, "would keep no snapshot"),
        ({"backup": {"repository": "/srv/b"}, "host": "local"}, "your own account"),
        ({"backup": {"repository": "/srv/b"}, "secrets": {}}, "secret set acme HERMES_BACKUP_PASSWORD"),
    ],
)
def test_refusals(load, values, words):
    with pytest.raises(InvalidStack, match=words) as refusal:
        load(STACK | values)
    assert "SeCrEt" not in str(refusal.value)


@pytest.mark.parametrize(
    ("address", "port"),
    [("sftp:me@nas:/srv/b", "22"), ("sftp:me@nas:b", "22"), ("sftp://me@nas:23//b", "23")],
)
def test_sftp_addresses(load, address, port):
    backup = load(STACK | {"backup": {"repository": address, "host_key": HOST_KEY}}).stack.backup
    assert backup.sftp == {"user": "me", "host": "nas", "port": port}


def test_a_time_needs_no_quotes(load):
    text = "config:\n  hermes:backend: bubblewrap\n  hermes:host: gw1\n"
    text += "  hermes:backup: {repository: /srv/b, schedule: 22:30}\n"
    text += "  hermes:secrets: {HERMES_BACKUP_PASSWORD: {secure: x}}\n"
    assert make_plan(load(text)).roles[-1].variables["calendar"] == "22:30"


def test_backups_come_and_go_under_a_running_agent(load):
    without, backed_up = (
        make_plan(load(STACK | more)).roles for more in ({}, {"backup": {"repository": "/srv/b"}})
    )
    assert not changes.needs_a_stop(without, backed_up)
    assert not changes.needs_a_stop(backed_up, without)
