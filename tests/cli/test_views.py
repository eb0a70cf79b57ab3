"""`dashboard`, with this machine as the host."""

import socket
from types import SimpleNamespace

from hermes_stacks.cli import views
from hermes_stacks.spec.host import Host


def test_a_dashboard_that_does_not_answer_is_reported(tmp_path, monkeypatch, capsys):
    site = SimpleNamespace(host=Host(address="local"), policy="a", call=lambda *_: False, as_admin=list)
    plan = SimpleNamespace(stack=SimpleNamespace(dashboard=True))
    monkeypatch.setattr(views, "deployed_stack", lambda _: SimpleNamespace(entrance=lambda: site, plan=plan))
    monkeypatch.setattr(views, "dashboard_socket", lambda _: str(tmp_path / "gone"))
    browser, client = socket.socketpair()
    monkeypatch.setattr(views.forwarding, "serve", lambda _, handle: handle(client))
    with browser, client:
        views.dashboard("acme")
    assert "did not answer. Run `hermes-stacks status acme`" in capsys.readouterr().err
