"""The target of an SSH stack, and the way there."""

from testinfra.host import Host

from hermes_stacks.backends.ssh import ALIAS, keys_folder
from hermes_stacks.hermes.versions import Hermes
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import backend_is, check, control, expect, expect_none
from hermes_stacks.proof.fixtures import excuse
from hermes_stacks.proof.observations import account_findings, ownership_findings
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.layout import Layout, target_layout_of

_ON_SSH = backend_is("ssh")
_UNLISTED = "HERMES_STACKS_UNLISTED"


def _far(plan: Plan) -> Layout:
    return target_layout_of(plan.name, plan.stack)


def _tunnel(plan: Plan) -> str:
    return next((role.variables["tunnel"] for role in plan.target_roles if "tunnel" in role.variables), "")


@check(
    "ssh.account",
    "The target's account has no password, no sudo and no other group.",
    "run `up`; remove a sudoers rule by hand",
    when=_ON_SSH,
)
def account_is_powerless(target: Host, plan: Plan) -> None:
    expect_none(account_findings(target, str(_far(plan).account)))


@check("ssh.profile", "Commands cannot change the files that their shell starts with.", when=_ON_SSH)
def login_files_are_fixed(target: Host, plan: Plan) -> None:
    far = _far(plan)
    files = [f"{far.account_home}/{name}" for name in (".bashrc", ".bash_profile")]
    wanted = {far.account_home: f"root:{far.account} 1770"} | dict.fromkeys(files, f"root:{far.account} 640")
    expect_none(ownership_findings(target, wanted))
    for path in files:
        code = [line for line in target.file(path).content_string.splitlines() if not line.startswith("#")]
        expect(
            len(code) == 1 and code[0].startswith(("case $- in", "PATH=$PATH:")), f"{path} has been added to"
        )


@check(
    "ssh.keys",
    "Only Hermes's key logs in, to forward nothing but the broker and git, and the account cannot add one.",
    when=_ON_SSH,
)
def one_restricted_key(target: Host, account: Host, plan: Plan) -> None:
    far = _far(plan)
    path = f"{far.policy}/authorized_keys"
    expect_none(
        ownership_findings(target, {far.policy: f"root:{far.account} 750", path: f"root:{far.account} 640"})
    )
    public = account.file(f"{keys_folder(plan.context)}/id_ed25519.pub").content_string
    tunnel = ",port-forwarding" if _tunnel(plan) or plan.context.has_ssh_agent else ""
    tunnel += f',permitlisten="{end}"' if (end := _tunnel(plan)) else ""
    expect(
        target.file(path).content_string == f"restrict{tunnel} {public}",
        f"{path} is not Hermes's one restricted key",
    )


@check(
    "ssh.sshd",
    "sshd applies the stack's rules to the account.",
    "run `up`; look for other Match blocks",
    when=_ON_SSH,
)
def sshd_applies_the_rules(target: Host, plan: Plan) -> None:
    far = _far(plan)
    lines = target.check_output(
        "sshd -T -C %s", f"user={far.account},host=localhost,addr=127.0.0.1"
    ).splitlines()
    wanted = [f"authorizedkeysfile {far.policy}/authorized_keys", "authenticationmethods publickey"]
    wanted += ["permituserrc no", "permituserenvironment no"]
    if (end := _tunnel(plan)) or plan.context.has_ssh_agent:
        wanted += ["allowtcpforwarding remote", f"permitlisten {end or 'none'}"]
        wanted.append(f"allowstreamlocalforwarding {'remote' if plan.context.has_ssh_agent else 'no'}")
    else:
        wanted.append("disableforwarding yes")
    findings = [f"sshd does not have `{line}`" for line in wanted if line not in lines]
    accepted = {line.split()[1] for line in lines if line.startswith("acceptenv ")}
    listed = {"LANG", "LC_*", *plan.context.variables}
    findings += [f"AcceptEnv lacks {name}" for name in sorted(listed - accepted)]
    findings += [f"AcceptEnv also has {name}" for name in sorted(accepted - listed)]
    expect_none(findings)


@check(
    "ssh.login",
    "Hermes's host logs in as the account; a listed variable arrives, and an unlisted one does not.",
    "run `up`; check `ssh.address`, and the target's AllowUsers and AllowGroups",
    when=_ON_SSH,
)
def only_listed_variables_arrive(account: Host, plan: Plan) -> None:
    login = account.run("ssh %s 'id -un; compgen -e'", ALIAS)
    expect(login.succeeded, f"the login failed: {login.stderr.strip()[-300:]}")
    user, *names = login.stdout.split()
    expect(user == _far(plan).account, f"the login is {user}")
    expect_none([f"{name} did not arrive" for name in plan.context.variables if name not in names])
    # Past the guard, which leads PATH and would not send them, to see that the target refuses them too.
    sent = f"PATH=${{PATH#*:}} LC_PROBE=1 {_UNLISTED}=1 ssh -o SendEnv=LC_PROBE -o SendEnv={_UNLISTED}"
    names = account.run(
        f"{sent} -F %s %s compgen -e", f"{keys_folder(plan.context)}/config", ALIAS
    ).stdout.split()
    control("LC_PROBE" in names, "SendEnv carried no variable")
    expect(_UNLISTED not in names, "an unlisted variable arrived")


@check(
    "ssh.workspace",
    "Hermes also looks up the workspace's path on its own host, and is not denied access there.",
    "set `workspace` to a path that Hermes's host does not have, or make another machine the target",
    when=_ON_SSH,
)
def workspace_path_is_harmless(account: Host, plan: Plan, subject: Subject, hermes_lacks: str) -> None:
    """Before each turn Hermes looks for that path on its own host, and does not expect to be denied."""
    excuse(subject, hermes_lacks)
    path = plan.workspace + (
        "" if Hermes(subject.hermes["version"]).has("looks_at_workspace_path") else "/.git"
    )
    probe = "import pathlib, sys; pathlib.Path(sys.argv[1]).exists()"
    answer = account.run("%s -IS -c %s %s", subject.hermes["python"], probe, path)
    expect("PermissionError" not in answer.stderr, f"every turn would fail, since Hermes is denied {path}")
    control(answer.succeeded, answer.stderr.strip()[-300:])


@check("ssh.host-key", "Hermes's host accepts the target's own host keys, and no other.", when=_ON_SSH)
def host_key_is_pinned(target: Host, account: Host, plan: Plan) -> None:
    pinned = account.file(f"{keys_folder(plan.context)}/known_hosts").content_string.splitlines()
    real = [line.split()[:2] for line in target.check_output("cat /etc/ssh/ssh_host_*_key.pub").splitlines()]
    expect(all(line.split()[1:] in real for line in pinned), "a key that is not the target's is trusted")
    as_hermes_does = "ssh -o StrictHostKeyChecking=accept-new"
    control(account.run(f"{as_hermes_does} %s true", ALIAS).succeeded, "the login with the pinned key failed")
    in_force = account.run(f"{as_hermes_does} -G %s", ALIAS).stdout.splitlines()
    expect("stricthostkeychecking true" in in_force, "a host key that was never seen would be accepted")
    files = [line.partition(" ")[2] for line in in_force if line.split(" ")[0].endswith("knownhostsfile")]
    wanted = ["/dev/null", f"{keys_folder(plan.context)}/known_hosts"]
    expect(sorted(files) == sorted(wanted), f"ssh trusts the keys in {' and '.join(files)}")
