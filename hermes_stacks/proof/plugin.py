"""The pytest plugin. Every pytest in the environment loads it, so it imports nothing until it is asked."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("hermes-stacks").addoption(
        "--hermes-stack", metavar="STACK", help="run this stack's checks, and provide `host` and `sandbox`"
    )


@pytest.hookimpl(trylast=True)  # after testinfra, so that our `host` replaces its own
def pytest_configure(config: pytest.Config) -> None:
    if not (name := config.getoption("hermes_stack")):
        return
    from hermes_stacks.errors import StackError
    from hermes_stacks.project.project import Project
    from hermes_stacks.proof.request import Request
    from hermes_stacks.proof.selection import CheckPlugin
    from hermes_stacks.proof.subject import Subject

    try:
        config.pluginmanager.register(CheckPlugin(Subject.of(Request.from_project(Project.find(), name))))
    except StackError as error:
        raise pytest.UsageError(str(error)) from None
