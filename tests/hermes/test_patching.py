"""The bundled patches, on a stand-in for Hermes that has just the functions of a test."""

import json
import os
import subprocess
import sys

import pytest

from hermes_stacks import assets
from hermes_stacks.host_agent.in_hermes import hiding, sandbox_files
from hermes_stacks.host_agent.in_hermes.patches.children import put_hermes_on_path, starts_a_gateway
from tests.support.host_agent import install_script
from tests.support.strace import used_outside_sandboxes

SEALED = "def t(key): return 'unpatched'\nif __name__ == '__main__': print(t('gateway.model.saved_global'))\n"
ASK = "import agent.i18n, hermes_cli; print(agent.i18n.t('gateway.model.saved_global'))"
REQUIRED = """
from hermes_stacks.host_agent.in_hermes.patching import *
@patch("on", "a.b:f|a.c:K.f", required=True)
def _mine(policy, original, *given): return "patched"
patcher = Patcher({"on": True})
try: patcher.install()
except PatchError as error: error.stop_hermes()
print(patcher.states()["mine"], flush=True)
try: import a.c
except BaseException: pass
print(a.c.K().f(), patcher.states()["mine"])
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def python(folder, *arguments, **environment):
    environment |= {"PATH": os.environ["PATH"], "PYTHONPATH": str(folder)}
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, cwd="/"
    )


@pytest.mark.parametrize(
    ("source", "output", "status"),
    [
        ("\nclass K:\n    def f(self): pass", "waiting\npatched applied\n", 0),
        ("class Base:\n    f = lambda self: 1\nclass K(Base): pass", "applied\npatched applied\n", 0),
        ("\nclass K:\n    def renamed(self): pass", "", 78),
        ("\nclass K: pass\nclass Other:\n    def f(self): pass", "waiting\n", 78),
    ],
)
def test_hermes_does_not_run_without_a_required_patch(tmp_path, source, output, status):
    write(tmp_path, {"a/__init__.py": "", "a/c.py": source})
    done = python(tmp_path, "-c", REQUIRED)
    assert (done.stdout, done.returncode) == (output, status)
    assert ("mine at " in done.stderr) == bool(status)


@pytest.fixture
def hermes(tmp_path):
    """Runs code as a Hermes would, with one patch in force."""
    policy = {"home": str(tmp_path), "sealed": True, "has_unit": True}
    files = {"enter.json": json.dumps({"mends": policy})}
    install_script(tmp_path / "mended-hermes", "host_agent.in_hermes.command_line")
    files |= {"agent/__init__.py": "", "agent/i18n.py": SEALED, "hermes_cli/__init__.py": ""}
    write(tmp_path, files | {"hermes_cli/main.py": ASK, "bin/hermes": ASK})
    (tmp_path / "bin/hermes").chmod(0o755)

    def run(code):
        write(tmp_path, {"entry": f"import os, subprocess, sys\nhere = {str(tmp_path)!r}\n{code}"})
        return python(tmp_path, tmp_path / "mended-hermes", "0.19.0", "", tmp_path / "entry")

    return run


@pytest.mark.parametrize(
    "code",
    [
        "subprocess.run([sys.executable, '-m', 'hermes_cli.main'], env={})",
        "subprocess.run([sys.executable, '-u', '-m', 'agent.i18n'])",
        f"subprocess.run(['env', 'A=b', sys.executable, '-X', 'utf8', '-c', {ASK!r}])",
        "subprocess.run(['hermes', 'chat', '-q', 'gateway'])",
        "os.execvp(here + '/bin/hermes', ['hermes'])",
        "os.execve(sys.executable, ['python', here + '/bin/hermes'], {})",
    ],
)
def test_a_hermes_that_hermes_starts_is_patched(hermes, code):
    done = hermes(code)
    assert "cannot be changed from a chat" in done.stdout, done.stderr


def test_hermes_in_a_shell_goes_through_our_script(tmp_path, monkeypatch):
    write(tmp_path, {"our script": "import sys; print(*sys.argv[1:])"})
    monkeypatch.setenv("PATH", os.environ["PATH"])
    put_hermes_on_path({"home": tmp_path, "script": str(tmp_path / "our script")})
    assert subprocess.getoutput("hermes cron list") == "--child  -m hermes_cli.main cron list"


def test_other_programs_start_as_they_are_and_a_second_gateway_does_not(hermes):
    assert (
        hermes("subprocess.run([sys.executable, '-c', 'import sys; print(sys.orig_argv[1])'])").stdout
        == "-c\n"
    )
    done = hermes("subprocess.run([sys.executable, '-m', 'hermes_cli.main', '-p', 'x', 'gateway', 'run'])")
    assert (done.stdout, "is a service" in done.stderr) == ("", True)
    assert not starts_a_gateway(["-m", "hermes_cli.main", "gateway", "status"])


@pytest.mark.parametrize(
    "code",
    [
        "open(work / 'file')",
        "open(f'{work}/out/../outside')",
        "open(f'/{work.parent}/home/../work/file')",
        "os.readlink(work / 'out')",
        "os.listdir(work)",
        "os.chdir(work)",
        "open(work.parent / 'home/sandboxes/docker/default/home/file')",
        "subprocess.run(['git', '-C', work, 'status'])",
        "subprocess.run(['git', 'status'], cwd=work)",
        "subprocess.run([work / 'file'])",
    ],
)
def test_what_a_sandbox_writes_is_hidden_from_python(tmp_path, code):
    files = dict.fromkeys(("work/file", "outside", "home/sandboxes/docker/default/home/file"), "#!/bin/sh\n")
    write(tmp_path, files)
    (tmp_path / "work/file").chmod(0o755)
    (tmp_path / "work/out").symlink_to(tmp_path / "home")
    start = f"import subprocess, pathlib; from {hiding.__name__} import *;"
    start += f"work = pathlib.Path({str(tmp_path / 'work')!r});"
    hide = "HiddenFolders({'home': f'{work.parent}/home', 'agent_writes': [str(work)]}).hide();"
    controls = "assert work.is_dir() and not (work / 'file').exists(); open(work.parent / 'outside');"
    assert python(tmp_path, "-c", start + code).returncode == 0
    done = python(tmp_path, "-c", f"{start}{hide}{controls}print(1);{code}")
    assert (done.stdout, "Only the sandbox has this path" in done.stderr) == ("1\n", True)


def test_a_mirror_has_only_regular_files_and_none_outside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox_files, "run_in_sandbox", lambda _, script: subprocess.getoutput(script))
    write(tmp_path, {"a b\n$(c)": "text", "large": "x" * 2**21})
    os.mkfifo(tmp_path / "pipe")
    files = sandbox_files.read_files({}, f"copy {tmp_path}/*; entry f ../../forged; entry f /a/../../b")
    with sandbox_files.mirrored(files) as mirror:
        found = {
            mirror.in_sandbox_terms(str(at)): at.stat().st_size
            for at in mirror.path("/").rglob("*")
            if at.is_file()
        }
    assert found == {f"{tmp_path}/a b\n$(c)": 4, f"{tmp_path}/large": 2**20, "/forged": 0, "/b": 0}


def test_a_trace_counts_the_wall_as_outside_and_a_sandbox_as_inside():
    trace = """\
1 execve("/usr/bin/bwrap", ["bwrap"], 0x1) = 0
1 clone(flags=SIGCHLD) = 2
2 openat(AT_FDCWD</>, "/v/site-packages/hermes_cli/main.py", O_RDONLY) = 3
2 vfork() = 7 /* 3 in strace's PID NS */
3 openat(AT_FDCWD</work>, "link", O_RDONLY) = 3</secret>
2 vfork() = 8 /* 4 in strace's PID NS */
4 execve("/usr/bin/bwrap", ["bwrap"], 0x1) = 0
4 openat(AT_FDCWD</>, "/work/inside", O_RDONLY) = 3</work/inside>
"""
    assert used_outside_sandboxes(trace) == {
        "/usr/bin/bwrap",
        "/v/site-packages/hermes_cli/main.py",
        "/work/link",
        "/secret",
    }


def test_startup_declares_the_patches_of_every_topic():
    program = "import sys, hermes_stacks.host_agent.in_hermes.startup; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    topics = [f"hermes_stacks.{name}" for name in assets.host_modules() if ".patches." in name]
    assert [name for name in topics if name not in loaded] == [
        "hermes_stacks.host_agent.in_hermes.patches.__init__"
    ]


def test_a_module_that_hermes_has_moved_is_patched_in_its_new_place(hermes, tmp_path):
    moves = 'MOVES: dict[str, str] = {"agent": "hermes_agent.agent"}'
    write(tmp_path, {"hermes_agent/__init__.py": "", "hermes_agent/compat/moves.py": moves})
    (tmp_path / "agent").rename(tmp_path / "hermes_agent/agent")
    done = hermes(ASK.replace("agent.i18n", "hermes_agent.agent.i18n"))
    assert "cannot be changed from a chat" in done.stdout, done.stderr
