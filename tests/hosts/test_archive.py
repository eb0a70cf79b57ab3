"""The host agent reaches a host as one archive, which needs nothing but Python."""

import ast
import subprocess
import sys

import pytest

from hermes_stacks import assets
from hermes_stacks.host_agent import bootstrap
from hermes_stacks.host_agent.system import machine
from hermes_stacks.host_agent.update import own_archive
from hermes_stacks.hosts.stack_host import StackHost
from hermes_stacks.spec.host import Host
from tests.support.host_agent import install_script


@pytest.mark.parametrize("name", assets.host_modules())
def test_a_module_is_written_for_python_3_9(name):
    assert ast.parse(assets.host_modules()[name].read_text(), feature_version=(3, 9)).body


def test_every_module_loads_from_the_archive_without_any_package(tmp_path):
    (archive := tmp_path / "agent.pyz").write_bytes(assets.host_agent())
    names = [name.removesuffix(".__init__") for name in assets.host_modules()]
    for under_the_brokers_python in ("host_agent.broker.addon", "host_agent.broker.server"):
        names.remove(under_the_brokers_python)
    program = "import sys; sys.path.insert(0, sys.argv[1]); [__import__(name) for name in sys.argv[2:]]"
    command = [sys.executable, "-ISc", program, archive, *(f"hermes_stacks.{name}" for name in names)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def first_words_of_the_loader(policy):
    arguments = bootstrap.loader_arguments(assets.host_agent(), str(policy), bootstrap.SERVER)
    return subprocess.run(
        [sys.executable, "-IS", *arguments], input="", capture_output=True, text=True
    ).stdout


def test_the_archive_is_sent_only_to_a_host_that_lacks_an_intact_one(tmp_path):
    site = StackHost(Host(address="local"), None, str(tmp_path), "project/stack")
    assert site.call(machine.succeeds, ["true"])
    assert (list(tmp_path.iterdir()), first_words_of_the_loader(tmp_path)) == ([], "archive wanted\n")

    site.call(own_archive.install, str(tmp_path), None)
    (archive,) = tmp_path.iterdir()
    intact = archive.read_bytes()
    assert (bootstrap.without_bytecode(intact), archive.stat().st_mode & 0o777) == (
        assets.host_agent(),
        0o600,
    )
    assert first_words_of_the_loader(tmp_path) == "archive loaded\n"
    program = "import sys; sys.path.insert(0, sys.argv[1]); import hermes_stacks as it; print(it.__file__)"
    assert subprocess.check_output([sys.executable, "-ISc", program, archive]).endswith(b".pyc\n")

    sound = own_archive.installed(str(tmp_path))
    in_bytecode = b"Accepts".join(intact.rsplit(b"Refused", 1))
    for damaged in (intact.replace(b"Refused", b"Accepts", 1), in_bytecode, intact[:-1], assets.host_agent()):
        archive.write_bytes(damaged)
        assert first_words_of_the_loader(tmp_path) == "archive wanted\n"
        assert own_archive.installed(str(tmp_path)) != sound
        site.call(own_archive.install, str(tmp_path), None)
        assert own_archive.installed(str(tmp_path)) == sound


def test_only_the_launchers_archive_outlasts_an_update(tmp_path):
    (tmp_path / bootstrap.archive_name(b"earlier")).write_bytes(b"earlier")
    install_script(tmp_path / "enter", "host_agent.launcher.enter")
    own_archive.remove_unused(str(tmp_path))
    assert [path.name for path in tmp_path.glob("*.pyz")] == [bootstrap.archive_name(assets.host_agent())]
