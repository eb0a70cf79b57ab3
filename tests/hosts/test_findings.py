import os
import re
import stat
from pathlib import Path
from typing import get_args

import pytest

from hermes_stacks.host_agent.observe import live, status
from hermes_stacks.host_agent.observe.findings import WORDINGS, sentence
from hermes_stacks.host_agent.protocol import (
    PAUSED,
    Finding,
    FindingKind,
    PlanRecord,
    Service,
    dashboard_socket,
    dashboard_unit,
)
from hermes_stacks.host_agent.update import services
from hermes_stacks.hosts.answers import findings_in
from hermes_stacks.services.base import ServicePlan

TOY = Service("toy", "toy.service", "its toy", "nobody plays", pauses=True)


def test_every_kind_has_a_sentence_and_a_fix():
    assert set(WORDINGS) == set(get_args(FindingKind))
    for kind, wording in WORDINGS.items():
        assert "{" not in sentence(Finding(kind, "it")) + wording.fix.format(stack="a", stop="b", enlarge="c")


def test_a_hosts_words_stay_text():
    (finding,) = findings_in([["reader", "the user {0}", ["{1.__class__}"]]])
    assert sentence(finding) == "the user {0} can read {1.__class__}"


@pytest.mark.parametrize("answer", [[["new_kind", "it", []]], [["missing", 1, []]], {"it": "is missing"}])
def test_an_answer_of_another_form_is_refused(answer):
    with pytest.raises(ValueError, match="validation error"):
        findings_in(answer)


def test_a_stopped_or_disabled_service_is_a_finding_unless_it_is_paused(tmp_path, monkeypatch):
    monkeypatch.setattr(services, "_UNITS", tmp_path)

    def found(service, state):
        return list(
            map(sentence, services.findings(str(tmp_path), [service], {TOY.unit: {"ActiveState": state}}))
        )

    assert found(TOY, "active") == ["its toy would not start after a reboot"]
    (tmp_path / "multi-user.target.wants").mkdir()
    (tmp_path / "multi-user.target.wants/toy.service").touch()
    assert (found(TOY, "active"), found(TOY, "failed")) == ([], ["its toy is stopped, so nobody plays"])
    (tmp_path / PAUSED).touch()
    assert (found(TOY, "inactive"), len(found(TOY._replace(pauses=False), "inactive"))) == ([], 1)


def test_an_active_socket_whose_file_is_gone_or_open_to_all_is_found_and_restarted(tmp_path, monkeypatch):
    unit = dashboard_unit("a", "socket")
    assert str(services._SOCKETS / unit) == dashboard_socket("a")
    monkeypatch.setattr(services, "_SOCKETS", tmp_path)
    monkeypatch.setattr(services, "is_enabled", lambda _: True)

    actions, sockets = [], [TOY._replace(unit=unit)]
    monkeypatch.setattr(services, "_systemctl", lambda action, _: actions.append(action))

    def found():
        services.start(str(tmp_path), sockets)
        states = {unit: {"ActiveState": "active"}}
        return list(map(sentence, services.findings(str(tmp_path), sockets, states)))

    assert found() == ["its toy is stopped, so nobody plays"]
    os.mknod(tmp_path / unit, stat.S_IFSOCK | 0o660)
    assert found() == []
    (tmp_path / unit).chmod(0o666)
    assert found() == ["the socket file of its toy is not the stack's"]
    assert actions == ["restart", "start", "restart"]


def test_every_route_of_a_domain_is_tried_and_a_fault_is_told_once(monkeypatch):
    routes = [{"path": f"/{name}/*", "port": 1} for name in "abc"] + [{"path": "/*", "socket": "/s"}]
    domains = [{"name": "a.test", "public": False, "routes": routes}]
    plan = PlanRecord(roles=[{"name": "hermes_site", "variables": {"domains": domains}}])
    monkeypatch.setattr(live, "https_faults", lambda _, path, __: [] if path == "/a/" else [path])
    assert (status._site_faults(plan, "port"), status._site_faults(plan, "socket")) == (["/b/"], [None])


def test_a_services_secrets_must_be_where_masking_and_destroy_look():
    assert ServicePlan(TOY, policy_files={"toy-secrets": {"secrets": ["KEY"]}})
    with pytest.raises(ValueError, match="must match"):
        ServicePlan(TOY, policy_files={"toy.json": {"secrets": ["KEY"]}})


@pytest.mark.parametrize("role", ["alerts", "backup", "broker", "dashboard", "ssh_agent", "tunnel"])
def test_a_disabled_service_is_drift_so_that_up_mends_it(role):
    tasks = (Path(__file__).parents[2] / f"roles/hermes_{role}/tasks/main.yml").read_text()
    assert re.search("is-enabled|UnitFileState", tasks.partition("hermes_owned:")[2])
