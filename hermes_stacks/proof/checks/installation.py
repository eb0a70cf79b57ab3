"""Hermes's code, where the stack installed it."""

from hermes_stacks.hosts.installation import installing_role, what_changed
from hermes_stacks.proof.catalogue import check, expect
from hermes_stacks.proof.subject import Subject


@check("hermes.code", "Hermes's files are those that were installed, and no others.", when=installing_role)
def code_is_as_installed(subject: Subject) -> None:
    role = installing_role(subject.plan)
    assert role
    change = what_changed(subject.site, subject.python, role)
    expect(not change, f"{role.variables['prefix']} is {change}")
