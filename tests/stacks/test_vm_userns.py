"""What needs a kernel of its own: the sysctls, AppArmor profiles, and Apptainer's limits on cgroup v2.

Debian's kernel lacks Ubuntu's switch. A file stands in for it, and a real profile does what it does: deny
user namespaces to every program that has no profile of its own.
"""

import re
import subprocess

import pytest

from hermes_stacks.errors import StackError
from hermes_stacks.hosts.playbook import Step, run_steps
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from tests.lab import sandbox_archive, start_host, start_vm
from tests.lab.apptainer import PREFIX, apptainer_prefix
from tests.support import Sabotage

pytestmark = pytest.mark.vm

SWITCH = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
DROP_IN = "/etc/sysctl.d/zz-hermes-stacks-userns.conf"
RESTRICTED = """abi <abi/4.0>,
profile lab-restricted flags=(attach_disconnected) {
  capability, network, unix, signal, ptrace, mount, umount, pivot_root,
  file rwlkm /{**,},
  pix /**,
}
"""
AS_ON_UBUNTU = ["sh", "-c", f'grep -qs 1 {SWITCH} && exec aa-exec -p lab-restricted -- env "$@"; "$@"', "sh"]
BWRAP = ["bwrap", "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
SABOTAGE = [
    Sabotage(
        "singularity.limits",
        "an instance's memory limit is lifted",
        "systemd-run -u client -p User=$account -p Type=notify -p NotifyAccess=all sh -c "
        "'$policy/enter apptainer instance start - client && systemd-notify --ready && sleep 3600'; "
        "echo max | tee $(find /sys/fs/cgroup/user.slice -path '*apptainer*' -name memory.max)",
        undo="systemctl stop client; $enter --reset",
        finding="client has memory.max max",
    )
]


@pytest.fixture(scope="module")
def host():
    with start_vm() as host:
        # Starting a user manager at each login can outlast the product's timeouts on a busy machine.
        host.run("loginctl enable-linger admin; systemctl start user@1000")
        yield host


def permit(host, *probes, how="program"):
    steps = [
        Step(
            "hermes_userns",
            {"account": "admin", "program": probe[0], "probe": AS_ON_UBUNTU + probe, "permit": how},
        )
        for probe in probes
    ]
    site = StackHost(Host(address=host.name), "admin", "/etc/hermes-stacks/vm", "lab/vm")
    return run_steps(site, steps, "/usr/bin/python3", lambda _: None, root=True)


def copy_of_unshare(host, name):
    host.run(f"cp /usr/bin/unshare /usr/local/bin/{name}")
    return [name, "--user", "--map-root-user", "true"]


def test_switches_change_only_when_the_stack_asks(host):
    switches = "kernel.unprivileged_userns_clone user.max_user_namespaces"
    host.run(f"printf '%s=0\\n' {switches} > /etc/sysctl.d/99-baseline.conf; sysctl --system")
    with pytest.raises(StackError, match=r"userns_clone and user.max_user_namespaces is 0.*namespaces: host"):
        permit(host, [*BWRAP, "true"])
    assert host.run(f"sysctl -n {switches}; test ! -e {DROP_IN}").stdout.split() == ["0", "0"]

    permit(host, [*BWRAP, "true"], how="host")
    at_boot = host.run(f"systemctl restart systemd-sysctl; sysctl -n {switches}")
    assert at_boot.stdout.split() == ["1", "15000"]


@pytest.fixture
def ubuntu(host):
    host.run("apparmor_parser --replace", stdin=RESTRICTED)
    host.run(
        f"cp -r /proc/sys/kernel /run/ 2>&-; mount --bind /run/kernel /proc/sys/kernel && echo 1 > {SWITCH}"
    )
    yield host
    host.run("umount /proc/sys/kernel")


def test_each_program_gets_exactly_one_profile(ubuntu):
    ours, other = copy_of_unshare(ubuntu, "ours"), copy_of_unshare(ubuntu, "other")
    ubuntu.run("apparmor_parser --remove /etc/apparmor.d/rootlesskit")
    before = set(ubuntu.run("ls /etc/apparmor.d").stdout.split())

    permit(ubuntu, [*BWRAP, "true"], ["rootlesskit", "true"], ours)

    added = set(ubuntu.run("ls /etc/apparmor.d").stdout.split()) - before
    assert added == {"bwrap-userns-restrict", "hermes-stacks.usr.local.bin.ours"}
    assert ubuntu.run(f"cat {SWITCH}").stdout == "1\n"
    assert ubuntu.run(
        f"aa-exec -p lab-restricted -- env {' '.join(other)}", user="admin", check=False
    ).returncode
    bwrap = " ".join(BWRAP)
    assert "bwrap//&unpriv_bwrap" in ubuntu.run(f"{bwrap} cat /proc/self/attr/current", user="admin").stdout
    # So bubblewrap is no way around the restriction.
    assert ubuntu.run(f"{bwrap} unshare --map-root-user --net true", user="admin", check=False).returncode


def test_a_profile_without_the_rule_is_named_and_never_doubled(ubuntu):
    probe = copy_of_unshare(ubuntu, "theirs")
    profile = RESTRICTED.replace("lab-restricted", "theirs /usr/{,local/}bin/theirs")
    ubuntu.run("tee /etc/apparmor.d/theirs | apparmor_parser --replace", stdin=profile)
    with pytest.raises(StackError, match=r"/etc/apparmor.d/theirs has no `userns,` rule.*namespaces: host"):
        permit(ubuntu, probe)
    assert ubuntu.run("grep -rl theirs /etc/apparmor.d").stdout.split() == ["/etc/apparmor.d/theirs"]


def test_the_restriction_is_lifted_only_where_that_helps(ubuntu):
    probe = copy_of_unshare(ubuntu, "mine")
    ubuntu.run("chown admin /usr/local/bin/mine")
    with pytest.raises(StackError, match="is not root's alone"):
        permit(ubuntu, ["mine", "--no-such-option"], how="host")
    assert ubuntu.run(f"cat {SWITCH}").stdout == "1\n"

    permit(ubuntu, probe, how="host")
    assert ubuntu.run(f"cat {SWITCH}").stdout == "0\n"
    assert "kernel.apparmor_restrict_unprivileged_userns=0" in ubuntu.run(f"cat {DROP_IN}").stdout


def copy_apptainer(host):
    """Only what it needs to run a SIF: an emulated machine receives slowly."""
    prefix = apptainer_prefix()
    programs = ["bin/apptainer", "bin/squashfuse_ll", "bin/fuse-overlayfs", "libexec/apptainer/bin/starter"]
    needed = subprocess.check_output(["ldd", *programs], cwd=prefix, text=True)
    libraries = {
        f"lib/{name}" for name in re.findall(r"(\S+) =>", needed) if (prefix / "lib" / name).exists()
    }
    pack = f"tar -ch etc/apptainer var {' '.join([*programs, *libraries])}"
    unpack = f"ssh {host.name} 'sudo mkdir {PREFIX} && sudo tar -x -C {PREFIX}'"
    subprocess.run(["bash", "-o", "pipefail", "-c", f"{pack} | {unpack}"], cwd=prefix, check=True)


def test_apptainers_limits_hold(host, project):
    with start_host(apptainer=True) as quick:
        subprocess.run(["scp", "-q", sandbox_archive(), f"{quick.name}:a.tar"], check=True)
        quick.run(f"PATH={PREFIX}/bin:$PATH apptainer build a.sif docker-archive:a.tar", user="admin")
        subprocess.run(["scp", "-q", f"{quick.name}:a.sif", project.root], check=True)
    copy_apptainer(host)
    values = {
        "host": host.name,
        "backend": "singularity",
        "image": {"archive": "a.sif"},
        "limits": {"cpus": 1.5, "memory": "256MiB", "processes": 64},
        "singularity": {"path": f"{PREFIX}/bin/apptainer"},
    }
    stack = project.stack("limited", values)
    host.run("mount -o remount,hidepid=2 /proc")  # as an isolated neighbour leaves it
    assert "Use `account.limits`" in stack.up(expect=1)["error"]
    host.run("mount -o remount,hidepid=0 /proc")
    stack.up()

    # A later command joins the instance's limits, also from another login.
    guard = f"{stack.policy}/enter apptainer"
    greedy = f"{guard} exec instance://a python3 -c 'b\"x\" * (400 << 20)'"
    script = f"{guard} instance start - a && {{ {greedy}; echo $?; }}; {guard} instance stop a"
    assert host.run(script, user=stack.account).stdout.strip() == "137"
    SABOTAGE[0].assert_caught(stack, host)
