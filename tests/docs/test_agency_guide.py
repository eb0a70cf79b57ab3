"""The agency guide's commands, as they are written."""

import os
import re
from pathlib import Path

import pytest

from tests.docs.generated import ROOT
from tests.lab import start_host
from tests.support.project import COMMAND

pytestmark = pytest.mark.lab

# The lab has no image registry, and may have no cgroup v2. tests/stacks/test_agency.py has the engines.
FOR_THE_LAB = """
cat > stacks/presets/base.yaml <<'END'
config: {hermes:backend: bubblewrap}
END
sed -i '/limits:/d' stacks/presets/agency.yaml
"""


def test_from_nothing_to_three_clients(project):
    first, *rest = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/agency.md").read_text(), re.DOTALL)
    project.environment |= {"ACME_KEY": "sk-test", "PATH": f"{Path(COMMAND).parent}:{os.environ['PATH']}"}
    with start_host(prepared=True) as host, host.alias("gw1"):
        output = project.execute(["bash", "-ec", "".join([first, FOR_THE_LAB, *rest])]).stdout
        assert "3 ok" in output
        assert host.run("ls /srv/clients").stdout.split() == ["acme", "bravo"]
    assert "acme is partly checked" in (project.root / "agency/acme.html").read_text()
    assert (project.root / "agency/acme.tar").exists()
