"""The environment of child processes. Ansible records its own, and ours holds Pulumi's passphrase."""

import os
import re

_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_.*|TMPDIR|SSH_AUTH_SOCK|XDG_.*|DOCKER_(HOST|CONTEXT|CONFIG)"
    r"|PIP_.*|SSL_CERT_.*|REQUESTS_CA_BUNDLE|(?i:(HTTPS?|NO)_PROXY)|AWS_(PROFILE|REGION)"
)
_OF_THE_TERMINAL = re.compile(r"(COLOR)?TERM|TERM_PROGRAM|TERMINFO(_DIRS)?|NO_COLOR|EDITOR|VISUAL")


def child_environment(*, terminal: bool = False) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if _PASSED_ON.fullmatch(name) or (terminal and _OF_THE_TERMINAL.fullmatch(name))
    }
