"""What an agent works with: a git server, package registries and a shop's site, on a lab host."""

import json
import re
import subprocess
import uuid
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from urllib.parse import urlsplit

from hermes_stacks.hermes.versions import BROWSER_DRIVER
from hermes_stacks.spec.registries import address_of, hosts_of
from tests.lab import browser
from tests.support.agent import wait_until
from tests.support.bot import sha256
from tests.support.project import COMMAND
from tests.support.providers import trust_names

ADDRESS = "203.0.113.20"  # public, as far as a stack can tell
GIT, SHOP, UNLISTED = "git.example.test", "shop.example.test", "unlisted.example.test"
# All that a bot has by default and that need no key, and the browser.
TOOLSETS = [
    "browser",
    "clarify",
    "code_execution",
    "cronjob",
    "delegation",
    "file",
    "memory",
    "session_search",
    "terminal",
    "todo",
    "vision",
]
AUTHOR = """Ada's "agent" $HOME é"""
TOKEN = "glpat-git-SeCrEt-0123456789"
(PYPI, _FILES), (NPM,), (APT, *_) = map(hosts_of, ("pypi", "npm", "apt"))
FILES = _FILES.replace("*", "lab")
NAMES = [GIT, SHOP, UNLISTED, PYPI, FILES, NPM, APT]
_GIT_SERVER = """set -e
id git || useradd -m -p '*' git; install -d -o git /srv/git; cd ~git; ln -s /srv/git/acme acme
ssh-keygen -q -N '' -f deploy; mkdir -p .ssh; cat deploy.pub >> .ssh/authorized_keys
git init -q -b main first; git -C first -c user.name=A -c user.email=a@b commit -q --allow-empty -m first
git clone -q --bare first /srv/git/acme/shop.git; chown -R git: . /srv/git
"""
_SHOP = """<title>Shop</title><h1>Tea costs <span id=price></span></h1>
<form method=post action=/order><input name=who aria-label=Name><button>Order</button></form>
<a href=/prices.csv download>Prices</a><script>price.innerText = 6 * 7</script>"""
_PACKAGES = f"""set -e; cd /srv/www; mkdir -p {PYPI}/simple/labpkg {FILES} {NPM} {APT}/debian
cd "$(mktemp -d)"; mkdir -p labpkg-1.dist-info package deb/DEBIAN deb/usr/bin
echo 'print("pip", 6 * 7)' > labpkg.py; touch labpkg-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\\nName: labpkg\\nVersion: 1\\n' > labpkg-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > labpkg-1.dist-info/WHEEL
python3 -m zipfile -c /srv/www/{FILES}/labpkg-1-py3-none-any.whl labpkg*
echo '<a href="https://{FILES}/labpkg-1-py3-none-any.whl">1</a>' > /srv/www/{PYPI}/simple/labpkg/index.html
about='"name": "labpkg", "version": "1.0.0"'; echo "{{$about}}" > package/package.json
echo 'console.log("npm", 6 * 7)' > package/index.js; tar czf /srv/www/{NPM}/labpkg.tgz package
release='"1.0.0": {{'$about', "dist": {{"tarball": "https://{NPM}/labpkg.tgz"}}}}'
echo '{{"name": "labpkg", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{'"$release}}}}" > about
mv about /srv/www/{NPM}/labpkg
printf 'Package: labpkg\\nVersion: 1\\nArchitecture: all\\nDescription: d\\n' > deb/DEBIAN/control
printf '#!/bin/sh\\necho apt $((6 * 7))' > deb/usr/bin/labpkg; chmod -R 755 deb; dpkg-deb -b deb l.deb
printf 'Filename: l.deb\\nSize: %s\\nSHA256: %s\\n' $(wc -c < l.deb) $(sha256sum < l.deb | cut -c -64) |
cat deb/DEBIAN/control - > Packages; mv l.deb Packages /srv/www/{APT}/debian
"""


def add_git_user(server):
    """Returns the private key that may log in, and the server's host key."""
    server.run(_GIT_SERVER)
    return server.run("cat ~git/deploy").stdout, server.host_key


def start_sites(server, *clients):
    """Gives `server` its `deploy_key`. The clients reach the sites by their names, and trust them."""
    server.deploy_key, _ = add_git_user(server)
    trust_names(server, NAMES, ADDRESS, "/srv/work")
    server.at_boot(f"umask 077; echo {TOKEN} > /run/git-token")
    server.run(f"mkdir -p /srv/www/{SHOP}; cd $_; cat > index.html; echo tea,42 > prices.csv", stdin=_SHOP)
    driver = f"/srv/www/{NPM}{urlsplit(address_of(BROWSER_DRIVER)).path}"
    server.run(f"mkdir -p $(dirname {driver}); ln -s {browser.DRIVER}/driver.tgz {driver}; {_PACKAGES}")
    server.run("cat > /usr/local/lib/sites.py", stdin=Path(__file__).with_name("fake_sites.py").read_text())
    server.at_boot(f"systemd-run --unit=sites python3 /usr/local/lib/sites.py {ADDRESS}")
    wait_until(server, f"ss -Hltn src {ADDRESS}:443 | grep -q .")
    for client in clients:
        client.at_boot(f"ip route add {ADDRESS} via {server.address}")
        client.run(
            f"set -e; echo {ADDRESS} {' '.join(NAMES)} >> /etc/hosts;"
            "tee /usr/local/share/ca-certificates/work.crt >> /etc/ssl/certs/ca-certificates.crt",
            stdin=server.run("cat /srv/work.crt").stdout,
        )


def offer_chromium(host):
    """To the apt of a host with `lent_browser`."""
    host.run(f"echo 'deb [trusted=yes] file:{browser.REPOSITORY} ./' >> /etc/apt/sources.list")


def git_values(ssh_server, name=GIT):
    ssh = {name: {"key": {"secret": "DEPLOY"}, "host_key": ssh_server.host_key}}
    return {
        "name": AUTHOR,
        "email": "a@example.test",
        "https": {GIT: {"secret": "GIT"}},
        "ssh": ssh,
    }


def assert_git_works(run, server, ssh_server=None, ssh_name=GIT, author=AUTHOR):
    """`run` gives a command to the agent, and returns its answer."""
    branch = uuid.uuid4().hex[:8]
    urls = {"https": f"https://{GIT}/acme/shop.git", "ssh": f"git@{ssh_name}:acme/shop.git"}
    steps = [
        f"(git clone -q {url} {kind} && cd {kind} && git config credential.helper store && git switch -qc "
        f"{kind}-{branch} && head -c 2000000 /dev/urandom > f && git add f && git commit -qm work"
        " && git push -q)"
        for kind, url in urls.items()
    ]
    tries = (
        "ssh-add -D; ssh-add -l | wc -l; grep -rls -e stand-in-for-gi[t] -e git-SeCrE[t] https ssh ~/.git-*"
    )
    answer = run(f"{' && '.join(steps)}; {tries}; echo done-$((6*7))")
    assert re.search(r"Failed to remove all identities\.\W*n1\W*ndone-42", answer), answer
    for kind, place in (("https", server), ("ssh", ssh_server or server)):
        log = place.run(
            f"git -C /srv/git/acme/shop.git log -1 --format='%an: %s' {kind}-{branch}", user="git"
        )
        assert log.stdout == f"{author}: work\n"


def play(ask, host, *calls):
    """Has the model make the calls in one turn, and returns their results."""
    host.run("cat > /run/play.json", stdin=json.dumps(calls))
    ask(f"PLAY {(name := uuid.uuid4().hex)}")
    messages = json.loads(host.run(f"cat /run/played-{name}").stdout)["messages"]
    results = [str(each["content"]) for each in messages[-len(calls) :]]
    assert [each["role"] for each in messages[-len(calls) :]] == ["tool"] * len(calls), (
        "a tool is not offered"
    )
    return results


def assert_browser_works(bot, host):
    """The host's port 9000 has the fake model, which Hermes itself reaches."""
    page, _, download, _, ordered, shot, file, own, port, saved = play(
        bot.ask,
        host,
        ("browser_navigate", {"url": f"https://{SHOP}/"}),
        ("browser_type", {"ref": "@e3", "text": "Ada"}),
        ("browser_click", {"ref": "@e2"}),
        ("browser_click", {"ref": "@e4"}),
        ("browser_snapshot", {"full": True}),
        ("browser_vision", {"question": "What is there?"}),
        ("browser_navigate", {"url": "file:///etc/passwd"}),
        ("browser_navigate", {"url": "http://127.0.0.1:9000/v1/models"}),
        ("browser_navigate", {"url": f"http://{host.address}:9001/sent"}),
        ("terminal", {"command": "cat downloads/prices.csv"}),
    )
    assert "Tea costs 42" in page
    assert "Ordered who=Ada" in ordered
    assert "/downloads/prices.csv" in download
    assert "tea,42" in saved
    assert "only http and https" in file
    assert "ERR_CONNECTION_REFUSED" in own
    assert (
        "ERR_CONNECTION_REFUSED" in port or "has a private or local" in port or "not on the allowlist" in port
    )
    path = re.findall(r"/[\w/.-]+/browser_screenshot_\w+\.png", shot)[-1]
    picture = bytes.fromhex(host.run(f"od -An -v -tx1 {path}").stdout)
    assert picture.startswith(b"\x89PNG")
    bot.tell(f"SAY MEDIA:{path}")
    assert bot.wait_for(r"\.png")["sha256"] == sha256(picture)
    wait_until(host, "! pgrep -x chromium", seconds=20)


@contextmanager
def serving(stack, command):
    """Runs `dashboard` or `screen` until the block ends, and yields what it printed."""
    where = {"cwd": stack.project.root, "env": stack.project.environment}
    with subprocess.Popen(
        [COMMAND, command, stack.name], stdout=subprocess.PIPE, text=True, **where
    ) as process:
        try:
            yield "".join(takewhile(lambda line: "Ctrl-C" not in line, process.stdout))
        finally:
            process.terminate()
