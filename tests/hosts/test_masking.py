"""What the operator is told of an error on the host."""

import pytest

from hermes_stacks.host_agent.system.masking import Mask

PAGE = """<html><head><meta type="copyright" content="The Squid Software Foundation and contributors">
</head><body id=ERR_ACCESS_DENIED>
<p>... while trying to retrieve the URL: <a href="http://crm.test:81/SeCrEt">http://crm.test:81/SeCrEt</a></p>
</body></html>"""


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (PAGE, "the proxy refused crm.test; list it in account.egress.allow"),
        (PAGE.replace("ACCESS_DENIED", "CONNECT_FAIL"), "the proxy could not reach crm.test"),
        (PAGE[:90], "the proxy gave an error; if `denied` names a host"),
        ("HTTP 403: no credit", "HTTP 403: no credit"),
    ],
    ids=range(4),
)
def test_a_page_of_the_proxy_becomes_a_sentence(error, words):
    assert Mask([]).briefly(error).startswith(words)


def test_a_secret_that_hermes_cut_short_is_masked():
    mask = Mask(["sk-or-v1-0123456789abcdef"])
    assert mask.briefly("401 for sk-or-v1-0123456... like sk-or-v1-") == "401 for [secret]... like sk-or-v1-"
