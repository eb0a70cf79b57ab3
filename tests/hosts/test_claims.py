"""What a generation holds on a host after its stack's claim has moved on."""

import pytest

from hermes_stacks.host_agent.protocol import Refused
from hermes_stacks.host_agent.update import claims, generations


@pytest.fixture
def claim(tmp_path):
    def make(name, port, generation=None):
        policy = str(tmp_path / "policy" / name)
        wanted = {"owner": f"project/{name}", "account": None, "origin": "", "mounts": {}}
        wanted |= {"paths": {"home": str(tmp_path / name)}, "exclusive": [f"port {port}"]}
        claims.claim(policy, wanted, [], False)
        if generation:
            (staged := tmp_path / "staged").mkdir(exist_ok=True)
            generations.add(policy, {"number": generation}, staged, claims.record_at(policy))
            generations.make_current(policy, generation)
        return policy

    return make


def test_a_failed_update_gives_up_nothing(claim):
    claim("one", 8650, generation=1)
    policy = claim("one", 9000)
    with pytest.raises(Refused, match="port 8650 collides with the stack project/one"):
        claim("two", 8650)
    claims.require_free(policy, 1)


def test_a_rollback_takes_no_port_from_another_stack(claim):
    claim("one", 8650, generation=1)
    policy = claim("one", 9000, generation=2)
    claims.require_free(policy, 1)
    claim("two", 8650)
    with pytest.raises(Refused, match="port 8650 collides with the stack project/two"):
        claims.require_free(policy, 1)
