import pytest

from hermes_stacks.errors import InvalidStack
from tests.support.offline import secrets


def test_maps_merge_lists_replace_null_unsets_and_deny_accumulates(load, presets):
    presets(
        one={
            "backend": "docker",
            "env": {"A": "1", "B": "1"},
            "network": "none",
            "approvals": {"deny": ["*a*"], "write_roots": ["/a"]},
        },
        two={
            "extends": ["one"],
            "env": {"B": "2", "C": "2"},
            "approvals": {"deny": ["*b*"], "write_roots": ["/b"]},
        },
    )
    stack = load(
        {
            "extends": ["one", "two"],
            "env": {"C": None},
            "network": None,
            "approvals": {"deny": ["*c*", "*a*"]},
        }
    ).stack
    assert (stack.env, stack.network) == ({"A": "1", "B": "2"}, "open")
    assert (stack.approvals.deny, stack.approvals.write_roots) == (["*a*", "*b*", "*c*"], ["/b"])


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ({"extends": ["second"]}, "cycle: first > second > first"),
        ({"extends": ["secnod"]}, "did you mean `second`"),
        ({"secrets": secrets("KEY")}, "holds no secret"),
    ],
)
def test_a_bad_preset_is_named(load, presets, first, words):
    presets(first=first, second={"extends": ["first"]})
    with pytest.raises(InvalidStack, match=words):
        load({"backend": "local", "extends": ["first"]})
