import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hermes_stacks.clouds import client_for
from hermes_stacks.clouds.errors import SetupError
from hermes_stacks.clouds.settings import endpoint

from .fakes import FakeDaytona


def test_an_unknown_backend_is_refused():
    with pytest.raises(SetupError, match="daytona, modal, vercel_sandbox"):
        client_for("docker", {})


def test_a_missing_value_is_named_and_not_taken_from_the_controller(fake, connect, monkeypatch):
    for name, value in fake.credentials().items():
        monkeypatch.setenv(name, value)
    for name in fake.credentials().keys() - {"MODAL_ENVIRONMENT"}:
        with pytest.raises(SetupError, match=f"{name} is not set"):
            connect(fake, **{name: ""})


def test_a_token_that_would_break_a_header_is_neither_sent_nor_shown(fake, connect):
    name = next(name for name, value in fake.credentials().items() if value == fake.tokens["valid"])
    for token in ("hush\n", "hush\r\nX: y", "hush hush", "hush\u00e9", "hush\0", "hush\udcff"):
        with pytest.raises(SetupError, match=name) as caught:
            connect(fake, **{name: token})
        assert "hush" not in str(caught.value)
    assert not fake.requests


def test_a_swapped_modal_pair_is_recognised(modal, connect):
    with pytest.raises(SetupError, match="swap them"):
        connect(modal, MODAL_TOKEN_ID="as-secret", MODAL_TOKEN_SECRET="ak-id")


def test_an_oidc_token_is_no_deployment_credential(vercel, connect):
    with pytest.raises(SetupError, match="OIDC"):
        connect(vercel, VERCEL_TOKEN="eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln")


@pytest.mark.parametrize(
    "url", ["https://a.invalid/api", "http://127.0.0.9:1", "http://[::1]:1", "http://localhost"]
)
def test_tls_and_loopback_endpoints_are_accepted(url):
    assert str(endpoint({"SOME_URL": url}, "SOME_URL", "")) == url


@pytest.mark.parametrize(
    "url",
    [
        "http://a.invalid",
        "http://127.0.0.1.invalid",
        "http://localhost@a.invalid",
        "https://me:hush@a.invalid",
        "https://a.invalid,http://b.invalid",
        "https://a.invalid:hush",
        "a.invalid",
    ],
)
def test_other_endpoints_are_refused(url):
    with pytest.raises(SetupError, match="SOME_URL") as caught:
        endpoint({"SOME_URL": url}, "SOME_URL", "")
    assert "hush" not in str(caught.value)


def test_the_controllers_endpoint_outranks_the_stacks(daytona, connect):
    assert connect(daytona, DAYTONA_API_URL="refused-if-read").validate().scope == "org-acme"


def test_loopback_never_goes_through_a_proxy(fake, connect, monkeypatch):
    with FakeDaytona() as proxy:
        address = proxy.environment["DAYTONA_API_URL"].removesuffix("/api")
        for name in ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, address)
        for name in ("no_proxy", "NO_PROXY", "no_grpc_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert connect(fake).validate().scope
        assert not proxy.requests


def test_a_missing_modal_sdk_names_the_extra(modal, connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "modal_version", None)
    with pytest.raises(SetupError, match=r"hermes-stacks\[modal\]"):
        connect(modal)


def test_modal_loads_late_and_ignores_the_controllers_own_settings(modal, tmp_path):
    (tmp_path / ".modal.toml").write_text("this would stop the SDK from loading [")
    own = {"MODAL_ENVIRONMENT": "neighbour", "MODAL_OVERRIDE_HEADERS": "x-modal-token-id:ak-mine"}
    credentials = modal.credentials() | {"MODAL_ENVIRONMENT": ""}
    program = (
        "import json, sys; from hermes_stacks.clouds import client_for;"
        "print('modal_proto' in sys.modules, client_for('modal', json.load(sys.stdin)).validate().scope)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        input=json.dumps(credentials),
        env=os.environ | modal.environment | own | {"HOME": str(tmp_path)},
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert output == "False ac-agency/main\n"
