import json

from ansible.release import __version__ as installed

from hermes_stacks.hosts.runner import strategy_settings


def test_mitogen_is_used_with_the_pinned_ansible(capfd):
    assert strategy_settings(installed)["ANSIBLE_STRATEGY"] == "mitogen_linear"
    assert capfd.readouterr().out == ""


def test_an_ansible_that_mitogen_does_not_support_runs_stock_with_one_notice(capfd):
    assert strategy_settings("2.99.0") == {}
    assert "stock Ansible" in json.loads(capfd.readouterr().out)["notice"]
