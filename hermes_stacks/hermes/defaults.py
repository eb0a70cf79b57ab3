"""Keys of config.yaml that a stack gets unless its `settings` say otherwise."""

from hermes_stacks.hermes.versions import Hermes
from hermes_stacks.spec.stack import Stack
from hermes_stacks.trees import Tree, merge

# Long enough for a start that waits for its platforms, during which Hermes gives no sign of life.
_WATCHDOG_SECONDS = 180
_NO_DOWNLOADS = {
    "security": {"allow_lazy_installs": False},
    "model_catalog": {"enabled": False},
    "lsp": {"install_strategy": "manual"},
}
_NO_SCANNER = {"security": {"tirith_enabled": False}}
_NO_UPDATE_CHECKS = {
    "updates": {"check": False},
    "plugins": {"auto_update_check_hours": 0},
    "nous": {"guest": False},
    "proxy": {"auto_install": False},
}
_NO_FORGETTING = {"sessions": {"auto_prune": False}}  # it would delete old conversations, and their usage


def default_config(stack: Stack, hermes: Hermes) -> Tree:
    config: Tree = {"gateway": {"systemd_watchdog_seconds": _WATCHDOG_SECONDS}} if stack.gateway else {}
    if hermes.has("update_checks"):
        return merge(merge(config, _NO_DOWNLOADS), _NO_UPDATE_CHECKS | _NO_FORGETTING)
    return merge(merge(config, _NO_DOWNLOADS), _NO_SCANNER)
