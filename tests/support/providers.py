"""Puts fake_providers.py on a lab host, under the names of the real ones."""

import json
import shlex
from pathlib import Path

from tests.lab.packages import HERMES_VENV
from tests.support.agent import wait_until

ADDRESS = "203.0.113.10"  # public, as far as the proxy can tell, and the lab host's own
SITE, OTHER_SITE, OWN_MODEL = "api.example.test", "other.example.test", "models.example.test"
KEYS = {
    "openrouter.ai": "sk-or-v1-router-SeCrEt-0123456789",
    "api.anthropic.com": "sk-ant-api03-anthropic-SeCrEt-0123456789",
    "api.tavily.com": "tvly-search-SeCrEt-0123456789",
    OWN_MODEL: "own-model-SeCrEt-0123456789",
    SITE: "ghp_site-SeCrEt-0123456789",
}
# A command that needs only Python, which prints the site's answer to the variable SITE_TOKEN.
ASK_THE_SITE = (
    f"echo \"import os, urllib.request as u; print(u.urlopen(u.Request('https://{SITE}/user', "
    "headers={'Authorization': 'Bearer ' + os.environ['SITE_TOKEN']})).read())\" > ask.py; python3 ask.py"
)


def trust_names(host, names, address=ADDRESS, certificate="/srv/sites"):
    """Has the names lead to an address of the host, and makes a certificate for them that it trusts."""
    alternatives = ",".join(f"DNS:{name}" for name in names)
    host.at_boot(f"ip address add {address} dev lo")
    host.run(
        f"set -e; echo {address} {' '.join(names)} >> /etc/hosts;"
        f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={names[0]}"
        f" -addext subjectAltName={alternatives} -addext keyUsage=digitalSignature,keyCertSign"
        f" -keyout {certificate}.key -out {certificate}.crt;"
        f"cp {certificate}.crt /usr/local/share/ca-certificates; update-ca-certificates"
    )


def accept_keys(host, keys):
    """`keys` has the good ones of each host. Only root can read them there."""
    host.at_boot(f"umask 077; echo {shlex.quote(json.dumps(keys))} > /run/keys.json")


def start_fake_providers(host):
    trust_names(host, [*KEYS, OTHER_SITE, "api.telegram.org"])
    host.run("echo 127.0.0.1 models.dev >> /etc/hosts")  # or Hermes waits for a lookup
    accept_keys(host, {name: [key] for name, key in KEYS.items()})
    for name in ("fake_model.py", "fake_providers.py"):
        host.run(f"cat > /usr/local/lib/{name}", stdin=Path(__file__).with_name(name).read_text())
    host.at_boot(
        f"systemd-run -p UMask=077 --unit=providers {HERMES_VENV}/bin/python /usr/local/lib/fake_providers.py"
    )
    wait_until(host, f"ss -Hltn src {ADDRESS}:443 | grep -q .")


def requests_at_providers(host):
    """Returns those since the last call."""
    log = host.run("cat /run/providers.log; : > /run/providers.log").stdout
    return [json.loads(line) for line in log.splitlines()]
