"""Stand-ins for upstream's repositories.

The installer has the real one's options, its demand that the commit be on the branch, its way to the version,
and the layout that it leaves. Behind its entry script is the lab's Hermes 0.19.0.
"""

import subprocess
from types import SimpleNamespace

from tests.lab.packages import HERMES_VENV

INSTALLER = r"""set -eu
branch=main
while [ $# -gt 0 ]; do
    case $1 in
        --commit) commit=$2; shift ;;
        --branch) branch=$2; shift ;;
        --dir) dir=$2; shift ;;
        --hermes-home) home=$2; shift ;;
        --non-interactive) unattended=yes ;;
        --skip-browser) ;;
        *) echo "unknown option: $1" >&2; exit 1 ;;
    esac
    shift
done
: "$unattended"
git clone -q --filter=blob:none --no-checkout --branch "$branch" "$HERMES_REPO_URL" "$dir"
cd "$dir"
git merge-base --is-ancestor "$commit" "origin/$branch" || { echo "$commit is off the branch" >&2; exit 1; }
git checkout -qf --detach "$commit"
release=$(git tag --merged HEAD 'v[0-9]*' | sort -V | tail -n 1 | cut -c 2-)
echo "{\"baseVersion\": \"${release:-unknown}\"}" > install-stamp.json
packages=$home/installs/key/environments/1/venv
mkdir -p "$packages" .hermes/bin "$home/tools"
printf '{"packages": {"venv": {"environment": "%s"}}}' "$packages" > "$home/installs/key/facts.json"
id -un > "$home/installed-by"
echo 'PATH=$PATH:~/.local/bin' >> ~/.bashrc
sed "s|CHECKOUT|$dir|" launcher > .hermes/bin/hermes
chmod 4777 .hermes/bin/hermes
chmod 700 "$home"
"""
LAUNCHER = f"""#!/bin/sh
[ "$(id -u)" != 0 ] || {{ touch /root/ran-hermes; exit 1; }}
grep -qs '"venv": "installs/key/environments/1/venv"' CHECKOUT/../manifest.json || exit 1
case $1 in
    --version) echo "Hermes Agent v$(cut -d '"' -f 4 CHECKOUT/install-stamp.json) (2026.9.24)" ;;
    --print-runtime-command)
        echo '["{HERMES_VENV}/bin/python", "-c", "sys.path.insert(0, \\"CHECKOUT\\")"]' ;;
esac
"""
# By module of hermes_cli: what required patches wrap in later series, and 0.19.0 lacks.
LATER_PLACES = {
    "loops": "\nclass LoopManager:\n    def set(self): ...\n    def is_due(self): ...\n",
    "heartbeat": "\nclass HeartbeatManager:\n    def set(self): ...\n"
    "class HeartbeatState:\n    def is_due(self): ...\n",
    "goals": "\ndef run_gate(): ...\n",
}


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q", "--initial-branch=main")

    def git(self, *arguments):
        identity = ("-c", "user.name=lab", "-c", "user.email=lab@example.com")
        return subprocess.check_output(["git", *identity, *arguments], cwd=self.folder, text=True).strip()

    def commit(self, files, tag=None):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", ".")
        self.git("commit", "-qm", "A change")
        if tag:
            self.git("tag", "-am", tag, tag)
        return self.git("rev-parse", "HEAD")

    def publish(self):
        """For a plain web server, and as a bundle beside the folder. The newest commit is of no use."""
        self.git("checkout", "-q", "main")
        self.git("rm", "-rq", ".")
        self.git("commit", "-qm", "Later")
        self.git("update-server-info")
        self.git("bundle", "create", "-q", f"{self.folder}.bundle", "--all")


def hermes_repository(folder):
    """Returns its commits, by where they are."""
    repository, commits = Repository(folder), SimpleNamespace()
    commits.before_any_tag = repository.commit({"scripts/install.sh": INSTALLER, "launcher": LAUNCHER})
    commits.on_main = repository.commit({"news": "1"}, "v0.23.1")
    commits.between_releases = repository.commit({"news": "2"})
    repository.git("checkout", "-qb", "release/0.23")
    commits.on_a_release_branch = repository.commit({"news": "3"}, "v0.23.2")
    repository.git("checkout", "-q", "--detach")
    commits.on_a_tag_alone = repository.commit({"news": "4"}, "v0.30.0")
    commits.without_the_agent = repository.commit({"run_agent.py": ""}, "v0.31.0")
    repository.publish()
    return commits
