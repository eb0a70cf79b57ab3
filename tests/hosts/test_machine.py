"""Which systems are accepted, and how a machine is known again."""

import hashlib
import platform

import pytest

from hermes_stacks.host_agent.system import machine

IOREG = """+-o J314sAP  <class IOPlatformExpertDevice, id 0x100000211, registered, matched, active>
    {
      "IOPlatformSerialNumber" = "C02ABCDEFGH"
      "IOPlatformUUID" = "%s"
    }
"""


@pytest.mark.parametrize(
    ("release", "accepted"),
    [
        ('ID=debian\nVERSION_ID="11"', True),
        ("ID=debian\nVERSION_CODENAME=forky", True),
        ('ID=ubuntu\nVERSION_ID="26.04"', True),
        ('ID="rocky"\nVERSION_ID="9.4"', True),
        ('ID=debian\nVERSION_ID="10"', False),
        ('ID=ubuntu\nVERSION_ID="20.04"', False),
        ("ID=arch", False),
    ],
)
def test_systems(monkeypatch, tmp_path, release, accepted):
    (tmp_path / "os-release").write_text(release)
    monkeypatch.setattr(machine, "_OS_RELEASE", tmp_path / "os-release")
    reason = machine.why_unsupported()
    assert (reason is None) == accepted
    assert accepted or ("RHEL" not in reason and "Fedora" not in reason)


@pytest.fixture
def become_mac(monkeypatch, tmp_path):
    def become(name, uuid):
        monkeypatch.setattr(platform, "system", lambda: "Darwin")
        monkeypatch.setattr(platform, "node", lambda: name)
        monkeypatch.setattr(machine, "_MACHINE_ID", tmp_path / "none")
        monkeypatch.setattr(machine, "_IOREG", ("echo", IOREG % uuid))

    return become


def test_a_mac_is_the_same_under_a_new_name_and_another_mac_is_not(become_mac):
    become_mac("home.local", "AAAA-1")
    known = machine.facts()["id"]
    become_mac("dhcp-7.office", "AAAA-1")
    machine.require(known)
    become_mac("home.local", "BBBB-2")
    with pytest.raises(machine.Refused):
        machine.require(known)


def test_a_mac_that_was_stored_by_its_name_is_still_accepted(become_mac):
    become_mac("home.local", "AAAA-1")
    stored = hashlib.sha256(b"hermes-stacks home.local").hexdigest()[:16]
    machine.require(stored)
    assert machine.facts()["id"] != stored
