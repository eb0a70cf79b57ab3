import logging
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from hermes_stacks.clouds import client_for
from hermes_stacks.clouds.errors import CloudError, ThrottledError, UnreachableError
from hermes_stacks.clouds.interface import Evidence
from hermes_stacks.clouds.retries import Options

from .fakes import FAKES
from .fakes.rest import Reply

KEY = "GET /api/api-keys/current"


def test_the_providers_wait_is_honoured(fake, connect, pauses):
    fake.throttle(times=2, wait=7)
    assert connect(fake).validate().scope
    assert pauses == [7, 7]


def test_endless_throttling_ends(fake, connect):
    fake.throttle(times=100)
    with pytest.raises(ThrottledError):
        connect(fake).validate()
    assert len(fake.requests) == 4


@pytest.mark.parametrize(("wait", "made"), [(600, []), (20, [20])])
def test_a_wait_beyond_our_patience_is_reported_and_not_cut_short(fake, connect, pauses, wait, made):
    fake.throttle(times=100, wait=wait)
    with pytest.raises(ThrottledError, match=f"try again in {wait} s"):
        connect(fake).validate()
    assert pauses == made


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        (lambda: {"Retry-After-authenticated": "9", "Retry-After-anonymous": "4"}, 9),
        (lambda: {"Retry-After": formatdate(time.time() + 12, usegmt=True)}, 12),
        (lambda: {"X-RateLimit-Reset": str(time.time() + 12)}, 12),
        *[(lambda junk=junk: {"Retry-After": junk}, 0.5) for junk in ("soon", "-5", "nan", "inf")],
    ],
)
def test_every_way_of_asking_for_a_wait_is_read(daytona, connect, pauses, headers, wait):
    daytona.overrides[KEY] = Reply({}, 429, headers())
    with pytest.raises(ThrottledError):
        connect(daytona).validate()
    assert pauses[0] == pytest.approx(wait, rel=0.3)


def test_a_brief_outage_is_ridden_out(fake, connect, pauses):
    fake.fail(times=3)
    assert connect(fake).validate().scope
    assert pauses == [0.5, 1, 2]


def test_an_unreachable_provider_never_looks_empty(fake, connect):
    fake.reachable = False
    with pytest.raises(UnreachableError, match=r"Could not reach \w+ at 127\.0\.0\.1"):
        connect(fake).leftovers(Evidence())
    assert len(fake.requests) == 4


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
@pytest.mark.parametrize("backend", FAKES)
def test_a_dead_port_is_unreachable(backend, listening, monkeypatch):
    with FAKES[backend]() as fake, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        for name in fake.environment:
            monkeypatch.setenv(name, f"http://127.0.0.1:{dead.getsockname()[1]}")
        with pytest.raises(UnreachableError):
            client_for(backend, fake.credentials(), Options(attempts=1, timeout=0.1)).validate()


@pytest.mark.parametrize("case", ["invalid", "under_scoped", "throttle", "fail"])
def test_an_echoed_token_reaches_no_message_traceback_or_log(fake, connect, caplog, capfd, case):
    caplog.set_level(logging.DEBUG)
    if case in {"throttle", "fail"}:
        getattr(fake, case)(times=100)
        case = "valid"
    with pytest.raises(CloudError) as caught:
        connect(fake, case).validate()
    output = "".join([*traceback.format_exception(caught.value), caplog.text, *capfd.readouterr()])
    assert fake.tokens[case][-16:] not in output
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("status", [200, 302, 400])
def test_a_strange_answer_is_neither_quoted_nor_followed(daytona, connect, status):
    token = daytona.tokens["valid"]
    daytona.overrides[KEY] = Reply({"permissions": token}, status, {"Location": "/api/regions"})
    with pytest.raises(CloudError, match=rf"unexpected answer \(HTTP {status}\)") as caught:
        connect(daytona).validate()
    assert token[-16:] not in "".join(traceback.format_exception(caught.value))
    assert len(daytona.requests) == 1


def test_a_list_that_goes_in_circles_is_an_error(daytona, connect):
    daytona.overrides["GET /api/sandbox"] = Reply({"items": [], "nextCursor": "again"})
    with pytest.raises(CloudError, match="repeats a page"):
        connect(daytona).leftovers(Evidence())
