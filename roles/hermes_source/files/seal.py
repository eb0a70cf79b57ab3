"""Makes an installation usable from any Hermes home, and read-only. Its argument is the prefix. Python 3.9.

Hermes looks for its packages under the home that it is started with, unless a manifest beside the checkout
says where they are. Without .git, it does not try to update itself at each start.
"""

import json
import shutil
import sys
from pathlib import Path

prefix = Path(sys.argv[1]).resolve()
try:
    (facts,) = prefix.glob("installs/*/facts.json")
    packages = Path(json.loads(facts.read_text("utf-8-sig"))["packages"]["venv"]["environment"])
    manifest = {"repo": "hermes-agent", "store": "tools", "venv": str(packages.resolve().relative_to(prefix))}
except (KeyError, TypeError, ValueError):
    sys.exit(
        "This commit keeps its packages in a way that is not known. Install it yourself, and use `existing`."
    )
stamp = prefix / "hermes-agent/install-stamp.json"
if stamp.exists() and json.loads(stamp.read_bytes()).get("baseVersion") == "unknown":
    sys.exit(
        "The source has no release tag at or before this commit, so Hermes would not know its version. "
        "Give the mirror upstream's tags, or make the bundle with --tags."
    )
(prefix / "manifest.json").write_text(json.dumps(manifest) + "\n")
for leftover in ("hermes-agent/.git", "home/.cache"):
    shutil.rmtree(prefix / leftover, ignore_errors=True)
# The installer's samples. No stack uses this folder as its home.
for sample in (".env", "config.yaml"):
    (prefix / sample).unlink(missing_ok=True)
