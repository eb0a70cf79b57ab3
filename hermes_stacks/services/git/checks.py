"""Whether commands can use git, as `agent.git` says."""

import re
import shlex
from collections.abc import Callable

import pytest
from testinfra.host import Host

from hermes_stacks.errors import printable
from hermes_stacks.plan.planner import Plan
from hermes_stacks.proof.catalogue import check, control, expect, expect_none
from hermes_stacks.proof.subject import Subject
from hermes_stacks.spec.git import Git, HttpsLogin, SshLogin
from hermes_stacks.spec.proxy import host_and_port

_IN_A_FOLDER = 'export LC_ALL=C; cd "$(mktemp -d)" || exit; trap \'rm -rf "$PWD"\' EXIT; '
_COMMIT = "git init -q && git commit -q --allow-empty -m check && git log --format='by %an <%ae>.'"
# The way from an SSH target may still be connecting. Status 2 is for an agent that does not answer.
_LIST_KEYS = "for _ in {1..20}; do ssh-add -L > keys; [ $? = 2 ] || break; sleep 0.5; done; "
# No such repository exists. A server tells that only to a client whose token it accepts.
_NO_REPOSITORY = "hermes-stacks-check/hermes-stacks-check.git"


class _Unproven(Exception):
    """The server gave no verdict on a login."""


class _Unreached(_Unproven):
    """The server did not answer at all."""


def _git(plan: Plan) -> Git:
    assert plan.stack.agent.git
    return plan.stack.agent.git


def _tail(output: str) -> str:
    return printable(" ".join(output.split())[-250:])


@check(
    "git.commits",
    "Commands can commit, under the name and address of `agent.git`.",
    "use an image with git 2.31 or later, such as images/sandbox; remove GIT_AUTHOR_* from `env`",
    when=lambda plan: plan.stack.agent.git,
)
def commands_can_commit(sandbox: Host, plan: Plan) -> None:
    git, answer = _git(plan), sandbox.run(_IN_A_FOLDER + _COMMIT)
    expect(answer.succeeded, f"git made no commit: {_tail(answer.stdout)}")
    # Git trims punctuation from the ends of a name.
    name = re.escape(re.sub(r"^\W+|\W+$", "", git.name))
    is_ours = re.search(rf"by \W*{name}\W* <{re.escape(git.email)}>", answer.stdout)
    expect(is_ours, f"the commit has another author: {_tail(answer.stdout)}")


def _over_https(sandbox: Host, server: str, login: HttpsLogin) -> str:
    """Returns why the token does not work, or "" if it does."""
    url = f"https://{server}/{(login.repository or _NO_REPOSITORY).lstrip('/')}"
    command = f"timeout 30 git ls-remote {shlex.quote(url)} HEAD"
    answer = sandbox.run(_IN_A_FOLDER + command)
    if "Authentication failed" in answer.stdout:
        return f"{server} refuses the token {login.secret}"
    is_missing = re.search(r"repository '\S+' not found", answer.stdout)
    if login.repository and (is_missing or "returned error: 403" in answer.stdout):
        return f"{server} does not show {login.repository} to the token {login.secret}"
    if not (answer.succeeded or is_missing or "returned error: 4" in answer.stdout):
        raise _Unreached(f"commands cannot reach https://{server}: {_tail(answer.stdout) or 'it is silent'}")
    asks = "could not read Username" in sandbox.run(f"{_IN_A_FOLDER}GIT_CONFIG_COUNT=0 {command}").stdout
    if not (asks and (answer.succeeded or is_missing)):
        raise _Unproven(f"{server} gave no verdict on {login.secret}, so name a private `repository` there")
    return ""


def _over_ssh(sandbox: Host, server: str, login: SshLogin, keys: int) -> str:
    """Returns why the key does not work, or "" if it does. The ssh-agent should have that many `keys`."""
    host, port = host_and_port(f"ssh://{server}")
    command = f'timeout 30 sh -c "$GIT_SSH_COMMAND -nT -p {port} {login.user}@{host} true"'
    answer = sandbox.run(f"{_IN_A_FOLDER}{_LIST_KEYS}{command}")
    if "Host key verification failed" in answer.stdout:
        return f"the host key of {server} is not the one in `host_key`"
    if re.search("(?i)connect\\w* to (your )?(authentication )?agent", answer.stdout):
        return "commands do not reach the ssh-agent"
    if "Permission denied (" in answer.stdout:
        cause, name = f"{server} refuses the key", login.key.secret
        if len(sandbox.run("ssh-add -L | grep AAAA").stdout.splitlines()) < keys:
            return f"{cause} {name}, or that is no private key, or has a passphrase"
        return f"{cause} {name} for {login.user}"
    if re.search("command not found|Bad configuration option", answer.stdout):
        return "commands have no OpenSSH 8.9 or later, which images/sandbox has"
    if answer.rc in (124, 255):
        raise _Unreached(f"commands cannot reach ssh://{server}: {_tail(answer.stdout) or 'it is silent'}")
    url = f"ssh://{login.user}@{server}/{(login.repository or '').lstrip('/')}"
    if login.repository and sandbox.run("timeout 30 git ls-remote %s HEAD", url).failed:
        return f"{server} does not show {login.repository} to the key {login.key.secret}"
    return ""


def _is_unchanged(subject: Subject, kind: str, server: str) -> bool:
    """Returns whether an update leaves a login as it was. An outage then hits the old agent too."""
    before = subject.observed.generation if subject.request.candidate else None
    earlier = before and before.plan.plan().stack.agent.git
    return bool(earlier and getattr(earlier, kind).get(server) == getattr(_git(subject.plan), kind)[server])


@check(
    "git.logins",
    "Each server of `agent.git` has the pinned host key, and accepts its token or key from a command.",
    "correct `host_key`, or set the secret anew with `hermes-stacks secret set`; list a server with a "
    "private address in `private_networks`",
    when=lambda plan: plan.stack.agent.git and plan.stack.agent.git.urls,
)
def logins_work(sandbox: Host, subject: Subject, record_property: Callable[[str, object], None]) -> None:
    git, findings, gaps = _git(subject.plan), list[str](), list[str]()
    logins: list[tuple[str, HttpsLogin | SshLogin]] = [*git.https.items(), *git.ssh.items()]
    for server, login in logins:
        try:
            if isinstance(login, SshLogin):
                findings.append(_over_ssh(sandbox, server, login, len(git.key_secrets)))
            else:
                findings.append(_over_https(sandbox, server, login))
        except _Unproven as gap:
            kind = "ssh" if isinstance(login, SshLogin) else "https"
            fails = isinstance(gap, _Unreached) and not _is_unchanged(subject, kind, server)
            (findings if fails else gaps).append(str(gap))
    expect_none(list(filter(None, findings)))
    if gaps:
        record_property("warning", f"A login of git is NOT PROVEN: {'; '.join(gaps)}.")
        pytest.skip("; ".join(gaps))


@check(
    "git.keys",
    "Commands can use each SSH key only through the ssh-agent, which signs for nothing but its servers.",
    "run `up`; for the ssh-agent's log, run `hermes-stacks logs STACK`",
    when=lambda plan: plan.context.has_ssh_agent,
)
def keys_are_bound(sandbox: Host, plan: Plan) -> None:
    signing = (
        'while read -r key; do echo "$key" > one; echo listed; ssh-add -T one && echo signed; done < keys'
    )
    said = sandbox.run(f"{_IN_A_FOLDER}{_LIST_KEYS}sed -i /AAAA/!d keys; {signing}").stdout.splitlines()
    names = _git(plan).key_secrets
    expect(said.count("listed"), f"the ssh-agent does not answer, or could not load {' or '.join(names)}")
    expect("signed" not in said, "the ssh-agent signs for a command that is not logged in to its server")
    control(
        any("refused operation" in line for line in said), f"no signature was asked for: {_tail(said[-1])}"
    )
