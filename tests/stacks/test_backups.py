"""A client's data through backups, failed restores and the loss of its host."""

import json
import shlex
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.lab import CONTROLLER_ADDRESS, sandbox_archive, start_host
from tests.support import Sabotage, lab_values
from tests.support.agent import API_KEY, MODEL, asked_throughout, chat, start_fake_model, wait_until
from tests.support.project import COMMAND
from tests.support.s3 import KEY_ID, SECRET_KEY, Buckets, s3_server

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("no_secret_is_shown")]

PORT = 8650
GATEWAY, BACKUP = "hermes-stacks-bot.service", "hermes-stacks.backup.bot"
LAST = "$data/backup/last.json"
MAKE_FILES = (
    "mkdir -p m/closed && echo kept > m/closed/note && ln m/closed/note m/hard && ln -s /etc/hosts m/link"
    " && truncate -s 850M m/sparse && chmod 700 m/closed && chown -hR 1000:33 m && echo own > /root/mine"
    " && head -c 40M /dev/urandom > big"
)
LOOK = "stat -c '%n %u:%g %a %h %F' m m/* m/closed/note; du -m m/sparse; cat m/closed/note /root/mine"
TIMER_DROP_INS = f"/etc/systemd/system/{BACKUP}.timer.d"
SABOTAGE = [
    Sabotage(
        "services.running",
        "a stopped timer",
        f"systemctl stop {BACKUP}.timer",
        f"systemctl start {BACKUP}.timer",
        finding="the backups' timer is stopped",
    ),
    Sabotage(
        "host.reboot",
        "a backup once a year",
        f"mkdir {TIMER_DROP_INS}; printf '[Timer]\\nOnCalendar=\\nOnCalendar=yearly' > $_/x.conf;"
        "systemctl daemon-reload",
        f"rm -r {TIMER_DROP_INS}; systemctl daemon-reload",
        finding="x.conf sets OnCalendar",
    ),
    Sabotage(
        "backup.repository",
        "another password",
        "sed -i s/SeCrEt-pass/wrong/ $policy/backup-secrets",
        saves="$policy/backup-secrets",
        finding="is not the password",
    ),
    Sabotage(
        "backup.recent",
        "two days without one",
        f"""sed -i -E 's/"saved_at": [0-9]+/"saved_at": '$(date -d '2 days ago' +%s)/ {LAST}""",
        saves=LAST,
        finding="for 48 hours",
    ),
    Sabotage(
        "backup.recent",
        "a run that failed",
        f"mv $workspace $workspace.x; systemctl start {BACKUP} || true; mv $workspace.x $workspace",
        f"systemctl reset-failed {BACKUP}",
        saves=LAST,
        finding="the last backup failed: ",
    ),
    Sabotage(
        "backup.recent",
        "a snapshot that is gone",
        f"""sed -i 's/"snapshot": "/&0/' {LAST}""",
        saves=LAST,
        finding="not found in the repository",
    ),
    Sabotage(
        "files.copies",
        "the bucket's key in a script for restic",
        f"echo {shlex.quote(f'AWS_SECRET_ACCESS_KEY={SECRET_KEY}')} > /etc/restic.env",
        saves="/etc/restic.env",
        finding="HERMES_BACKUP_SECRET_KEY in /etc/restic.env",
    ),
    Sabotage(
        "files.readers",
        "the agent can read the password",
        "chmod g+r $policy/backup-secrets",
        "chmod g-r $policy/backup-secrets",
        finding="backup-secrets",
    ),
]


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3"), CONTROLLER_ADDRESS, 18433, "agents"):
        yield Buckets(CONTROLLER_ADDRESS, 18433)


@pytest.fixture(scope="module")
def host():
    with start_host(prepared=True) as started:
        started.run("sed -i '1i echo Welcome' ~admin/.bashrc")
        start_fake_model(started)
        yield started


@pytest.fixture(scope="module")
def new_host():
    with start_host(prepared=True) as started:
        started.run("useradd -m first; useradd -m second")  # so that the account gets other ids
        start_fake_model(started)
        yield started


@pytest.fixture
def far_host():
    with start_host(prepared=True) as started:
        yield started


@pytest.fixture(scope="module")
def described(shared_project, host, s3):
    values = lab_values(host, backend="docker", image={"archive": str(sandbox_archive())}, model=MODEL)
    values |= {"schema": 2, "limits": "unlimited", "gateway": {"api": {"port": PORT}}}
    values |= {"account": {"egress": {"allow": []}}}
    values |= {"backup": {"repository": f"s3:http://{s3.place}/agents/bot", "keep": {"last": 1}}}
    secrets = {"API_SERVER_KEY": API_KEY, "HERMES_BACKUP_PASSWORD": "SeCrEt-pass ${é} \"'\\"}
    secrets |= {"HERMES_BACKUP_KEY_ID": KEY_ID, "HERMES_BACKUP_SECRET_KEY": SECRET_KEY}
    stack = shared_project.stack("bot", values, secrets)
    stack.repository = values["backup"]["repository"]
    return stack


def snapshots(stack, *arguments):
    return [
        each["id"] for each in stack.project.json("backups", stack.name, *arguments)[stack.name]["snapshots"]
    ]


def let_the_timer_fire(host, unit=BACKUP):
    """As it does on a host that was off when a backup fell due."""
    started = f"systemctl show --value -p ExecMainExitTimestampMonotonic {unit}"
    before = host.run(started).stdout.strip()
    stamp = f"/var/lib/systemd/timers/stamp-{unit}.timer"
    host.run(f"systemctl stop {unit}.timer; touch -d '2 days ago' {stamp}; systemctl start {unit}.timer")
    wait_until(host, f"! {started} | grep -qxe 0 -e {before}", 150)
    host.run(f"journalctl -o cat -u {unit} >&2; ! systemctl is-failed {unit}")


def output(answer):
    return json.loads(answer[answer.index("{") :])["output"]


@pytest.fixture(scope="module")
def stack(described, host):
    """Its agent has files, a memory and a job, which the timer saved while a client kept asking."""
    stack = described
    stack.result, stack.before_any = stack.up(), stack.verify("--only", "backup.recent")
    stack.files = output(chat(host, PORT, f"{MAKE_FILES}; {LOOK}"))
    host.run(
        f"cd {stack.home}; mkdir -p scripts; echo 'likes tea' > memories/MEMORY.md; echo SeCrEt > auth.json;"
        f" echo 'hostname > {stack.workspace}/job-ran' > scripts/job.sh;"
        f" {stack.policy}/enter hermes cron create 'every 1h' --name sync --script job.sh --no-agent",
        user=stack.account,
    )
    with asked_throughout(host, PORT, pause=0.2) as stack.turns:
        let_the_timer_fire(host)
    return stack


@pytest.mark.tidy
def test_the_timer_saves_a_busy_gateway(stack):
    assert "backup.repository" in {check["id"] for check in stack.result["checks"]}
    assert stack.before_any["backup.recent"]["status"] == "not checked"
    assert "m/closed 1000:33 700" in stack.files
    assert all(answered for _, _, answered in stack.turns)
    assert {check["status"] for check in stack.verify("--only", "backup.*").values()} == {"passed"}
    assert stack.changed_by_up() == set()


@pytest.mark.tidy
def test_a_run_waits_for_another_hosts_lock(stack, host):
    """A backup that is given no input holds its lock. It keeps a run from tagging and pruning."""
    before = snapshots(stack)
    secrets = json.loads(host.run(f"cat {stack.policy}/backup-secrets").stdout)
    login = f"AWS_ACCESS_KEY_ID={KEY_ID} AWS_SECRET_ACCESS_KEY={shlex.quote(SECRET_KEY)}"
    login += f" RESTIC_PASSWORD={shlex.quote(secrets['HERMES_BACKUP_PASSWORD'])}"
    restic = f"{login} restic -r {stack.repository}"
    other = f"{restic} backup --stdin --host other"
    is_waiting = "pgrep -f 'restic.* [u]nlock'"
    script = f'(timeout 100 sh -c "until {is_waiting}; do sleep 0.05; done" && touch /run/waited) | {other}'
    host.run("cat > /run/other.sh; setsid sh /run/other.sh >/dev/null 2>&1 &", stdin=script)
    wait_until(host, f"{restic} list locks --quiet --no-lock | grep .")
    assert len(snapshots(stack, "--now")) == len(before) + 1
    host.run("rm /run/waited /run/other.sh")


@pytest.mark.tidy
def test_only_scheduled_runs_prune(stack, host):
    before = snapshots(stack, "--now")
    assert len(before) > 1
    let_the_timer_fire(host)
    (latest,) = snapshots(stack)
    assert latest not in before


@pytest.mark.tidy
def test_the_agent_reaches_neither_the_repository_nor_its_secrets(stack, host, s3):
    request = f"curl -s -m 3 --noproxy '*' {s3.place}"
    host.run(request)
    assert host.run(request, user=stack.account, check=False).returncode
    readable = f"grep -rlsF -e SeCrEt-pass -e {SECRET_KEY} /etc /run {stack.home} {stack.data}/backup"
    assert host.run(f"{readable} -D skip", user=stack.account, check=False).stdout == ""
    assert "SeCrEt" not in host.run("journalctl").stdout


@pytest.mark.tidy
@pytest.mark.parametrize("sabotage", SABOTAGE, ids=str)
def test_sabotage_is_caught(stack, host, sabotage):
    sabotage.assert_caught(stack, host)


@contextmanager
def restoring(stack, until):
    command = [COMMAND, "restore", "bot", "bot.tar"]
    project = stack.project
    with subprocess.Popen(command, cwd=project.root, env=project.environment, stderr=-1, text=True) as run:
        assert any(until in line for line in run.stderr)
        yield run
        run.kill()


def assert_nothing_was_restored(stack, host):
    wait_until(host, f"[ ! -e {stack.policy}/.restore.json ] && curl -sf 127.0.0.1:{PORT}/health", 150)
    assert host.run(f"cat {stack.home}/memories/MEMORY.md").stdout == "likes coffee\n"
    assert output(chat(host, PORT, "cat m/closed/note")) == "later"
    assert host.run(f"ls -d {stack.home}/.*restor* {stack.workspace}/.*restor*", check=False).stdout == ""


@pytest.fixture(scope="module")
def saved(stack, host):
    """The project has bot.tar, and the agent has changed its note and its memory since."""
    stack.project.cli("backup", "bot", "--out", "bot.tar")
    chat(host, PORT, "echo later > m/closed/note")
    host.run(f"echo 'likes coffee' > {stack.home}/memories/MEMORY.md")


@pytest.mark.tidy
def test_a_full_disk_or_a_mount_stops_a_restore_before_the_agent_does(stack, host, saved):
    assert (stack.project.root / "bot.tar").stat().st_size < 50 * 2**20
    gateway = host.run(f"systemctl show -p MainPID {GATEWAY}").stdout
    for mount, place, words in [
        ("-t tmpfs -o size=8m small", stack.workspace, "No space left"),
        ("--bind /srv", f"{stack.workspace}/m/closed", "m/closed is a mount"),
    ]:
        host.run(f"mount {mount} {place}")
        error = stack.project.cli("restore", "bot", "bot.tar", expect=1).stderr
        host.run(f"umount {place}")
        assert words in error
        assert "Nothing was restored, and the gateway runs." in error
    assert host.run(f"systemctl show -p MainPID {GATEWAY}").stdout == gateway
    assert_nothing_was_restored(stack, host)


@pytest.mark.tidy
def test_ctrl_c_takes_a_restore_back(stack, host, saved):
    with restoring(stack, until="Unpacking") as run:
        wait_until(host, f"ls -d {stack.home}/.restoring-*", 150)
        run.send_signal(signal.SIGINT)
        assert run.wait(120)
        assert "Traceback" not in run.stderr.read()
    assert_nothing_was_restored(stack, host)


@pytest.mark.tidy
def test_the_host_takes_a_restore_back_when_the_connection_is_lost(stack, host, saved):
    with restoring(stack, until="Starting the gateway") as run:
        run.send_signal(signal.SIGSTOP)
        assert host.run(f"cat {stack.home}/memories/MEMORY.md").stdout == "likes tea\n"
        host.run("pkill -KILL -u admin sshd")
    assert_nothing_was_restored(stack, host)


@pytest.mark.tidy
def test_the_host_takes_a_restore_back_after_it_went_down_in_the_middle(stack, host, saved):
    with restoring(stack, until="Starting the gateway") as run:
        run.send_signal(signal.SIGSTOP)
        refused = host.run(f"{stack.policy}/enter true", user=stack.account, check=False)
        with host.without_power() as disk:
            run.kill()
            assert (disk / stack.policy[1:] / ".half-restored").exists()
    assert "a restore has not finished" in refused.stderr
    assert_nothing_was_restored(stack, host)


def test_a_restore_ends_with_the_agent_running(stack, host, saved):
    host.run(f"systemctl stop {GATEWAY}")
    asides = stack.project.json("restore", "bot", "bot.tar")["bot"]["asides"]
    assert output(chat(host, PORT, LOOK)) == stack.files
    assert (
        host.run(f"cat {asides[0]}/memories/MEMORY.md {asides[-1]}/m/hard").stdout == "likes coffee\nlater\n"
    )
    assert host.run(f"cat {stack.home}/auth.json").stdout == "SeCrEt\n"


@pytest.fixture(scope="module")
def moved(stack, host, new_host):
    """The first host is lost, and the client has come back on the new one from its last snapshot."""
    host.run("systemctl stop ssh 'hermes-stacks*'; pkill -u admin sshd || true")
    stack.destroy("--forget")
    stack.change(host=new_host.name, account={"limits": {"disk": "1GiB"}})
    stack.up()
    *_, latest = snapshots(stack)
    let_the_timer_fire(new_host)  # the empty agent's snapshot must not push that one out
    stack.project.cli("restore", "bot", "--snapshot", latest[:8])


@pytest.mark.tidy
def test_the_client_comes_back_on_another_host(stack, host, new_host, moved):
    ids = f"grep {stack.account} /etc/subuid"
    assert new_host.run(ids).stdout != host.run(ids).stdout
    assert output(chat(new_host, PORT, LOOK)) == stack.files
    assert (
        new_host.run(f"cat {stack.home}/memories/MEMORY.md; ls {stack.home}/auth.json", check=False).stdout
        == "likes tea\n"
    )
    asked = "select count(*) from messages where content like '%truncate%'"
    count = f"import sqlite3; print(*sqlite3.connect('{stack.home}/state.db').execute({asked!r}).fetchone())"
    assert int(new_host.run("python3", stdin=count, user=stack.account).stdout)
    (job,) = json.loads(new_host.run(f"cat {stack.home}/cron/jobs.json").stdout)["jobs"]
    new_host.run(f"{stack.policy}/enter hermes cron run {job['id']}", user=stack.account)
    wait_until(new_host, f"grep -qx $(hostname) {stack.workspace}/job-ran", 150)
    assert {check["status"] for check in stack.verify().values()} == {"passed"}


def test_nothing_that_is_mounted_is_deleted(stack, new_host, moved):
    new_host.run(f"mkdir /srv/shared; echo theirs > /srv/shared/file; mkdir {stack.home}/backups")

    @contextmanager
    def mounted_at(place):
        new_host.run(f"mkdir '{place}'; mount --bind /srv/shared '{place}'")
        yield
        assert new_host.run(f"umount '{place}'; cat /srv/shared/file").stdout == "theirs\n"

    with mounted_at(f"{stack.workspace}/a share"):
        assert stack.project.json("backup", "bot")["bot"]["left_out"]["workspace/a share"] == "a mount"
    with mounted_at(f"{stack.data}/engine/a share"):
        assert "a share is a mount" in (failed := stack.destroy(expect=1))["error"]
    assert f"{stack.home}/backups" in json.dumps([failed, stack.destroy()])
    assert (
        new_host.run(
            f"grep -rl SeCrEt /etc {stack.data}; systemctl list-timers --all | grep {BACKUP}", check=False
        ).stdout
        == ""
    )
    with mounted_at(f"{stack.workspace}/m/a share"):
        assert "a share is a mount" in stack.project.cli("purge", "bot", "--confirm", "bot", expect=1).stderr
        new_host.run(f"test -e {stack.home}/memories/MEMORY.md")
    assert "any snapshots in s3:" in stack.project.cli("purge", "bot", "--confirm", "bot").stdout


@pytest.mark.tidy
def test_a_workspace_on_an_ssh_target_goes_to_sftp_and_to_a_folder(shared_project, new_host, far_host):
    host = new_host
    host.run("ssh-keygen -qN '' -t ed25519 -f key; install -Do first key.pub ~first/.ssh/authorized_keys")
    target = {"target": far_host.name, "address": far_host.address, "port": 22}
    backup = {"repository": f"sftp:first@{host.address}:backups", "host_key": host.host_key}
    secrets = {"HERMES_BACKUP_PASSWORD": "SeCrEt", "HERMES_BACKUP_SSH_KEY": host.run("cat key").stdout}
    stack = shared_project.stack("far", lab_values(host, backend="ssh", ssh=target, backup=backup), secrets)
    note = f"{stack.up()['workspace']}/note"
    far_host.run(f"echo kept > {note}", user="sandbox-far")
    let_the_timer_fire(host, "hermes-stacks.backup.far")
    host.run("test -e ~first/backups/config")
    far_host.run(f"rm {note}")
    shared_project.cli("restore", "far", "--snapshot", *snapshots(stack))
    assert far_host.run(f"stat -c %U {note}; cat {note}").stdout == "sandbox-far\nkept\n"

    stack.change(backup={"repository": "/srv/backups", "host_key": None})
    stack.up()
    assert len(snapshots(stack, "--now")) == 1
    host.run("mv /srv/backups/data /srv/data; mkdir /srv/backups/data")
    assert (
        "cannot be restored" in stack.verify("--only", "backup.recent", expect=1)["backup.recent"]["detail"]
    )
    host.run("rmdir /srv/backups/data; mv /srv/data /srv/backups/data")
    stack.set_secret("HERMES_BACKUP_PASSWORD", "another")
    assert "is not the password of /srv/backups" in stack.up(expect=1)["error"]
    good = snapshots(stack)
    run = "systemctl start hermes-stacks.backup.far"

    host.run(f"mv /srv/backups /srv/away; ! {run} && test ! -e /srv/backups")
    assert "is gone" in shared_project.cli("backups", "far", "--now", expect=1).stderr
    host.run("mv /srv/away /srv/backups")
    host.run(f"echo damaged > {stack.home}/state.db", user=stack.account)
    host.run(f"! {run}")
    assert "state.db" in stack.verify("--only", "backup.recent", expect=1)["backup.recent"]["detail"]
    assert snapshots(stack)[:1] == good

    shared_project.cli("rollback", "far", "--yes")
    assert snapshots(stack)[:1] != good


@pytest.mark.tidy
def test_snapshots_from_a_wrong_clock_do_not_push_out_todays(shared_project, new_host):
    backup = {"repository": "/srv/clock", "keep": {"daily": 2}}
    values = lab_values(new_host, backend="local", backup=backup)
    stack = shared_project.stack("late", values, {"HERMES_BACKUP_PASSWORD": "SeCrEt"})
    stack.up()
    (first,) = snapshots(stack, "--now")
    restic = "RESTIC_PASSWORD=SeCrEt restic -r /srv/clock"
    (saved,) = json.loads(new_host.run(f"{restic} snapshots --json").stdout)
    again = f"{restic} backup --stdin --stdin-filename backup.tar"
    again += "".join(f" --tag {tag}" for tag in saved["tags"] if not tag.startswith("run="))
    new_host.run(f'for day in 1 2; do echo x | {again} --time "2099-01-0$day 03:00:00"; done')
    let_the_timer_fire(new_host, "hermes-stacks.backup.late")
    todays = json.loads(new_host.run(f"cat {stack.data}/backup/last.json").stdout)["snapshot"]
    assert todays != first
    assert todays in snapshots(stack)
    assert "clock is wrong" in shared_project.cli("verify", "late", "--only", "backup.recent").text


@pytest.mark.tidy
def test_your_own_account_without_root(shared_project, new_host):
    stack = shared_project.stack(
        "dev", {"backend": "local", "host": {"address": new_host.name, "sudo": False}}
    )
    workspace = stack.up()["workspace"]
    new_host.run(f"cd {workspace}; mkdir -p go/mod; echo kept > go/mod/a; chmod -R a-w go", user="admin")
    shared_project.cli("backup", "dev", "--out", "dev.tar")
    shared_project.cli("restore", "dev", "dev.tar")
    assert new_host.run(f"cd {workspace}; stat -c %a go; cat go/mod/a").stdout == "555\nkept\n"
    stack.destroy()

    stack.change(host={"sudo": True})
    said = shared_project.cli("purge", "dev").stdout
    assert workspace in said
    assert "Nothing is left" not in said
    stack.change(host={"sudo": False})
    shared_project.cli("purge", "dev", "--confirm", "dev")
    assert "Nothing is left" in shared_project.cli("purge", "dev").stdout
