"""Names installations after their locks, so that a new lock is installed beside the one that runs."""

from functools import cache

from hermes_stacks.assets import ROLES, content_digest
from hermes_stacks.hermes.versions import NEWEST_ON_PYPI, UV_VERSION

HERMES_LOCK = ROLES / f"hermes_pypi/files/lock-{NEWEST_ON_PYPI}.json"
UV_LOCK = ROLES / "hermes_runners/files/uv.txt"
INSTALLER_LOCK = ROLES / "hermes_venv/files/installer.txt"
BROKER_LOCK = ROLES / "hermes_broker/files/requirements.txt"
APPRISE_LOCK = ROLES / "hermes_alerts/files/requirements.txt"
WITHOUT_WHEELS = ("dingtalk",)  # extras that the lock has for no system


@cache
def release_name(version: str) -> str:
    return f"{version}-{content_digest(HERMES_LOCK)[:8]}"


@cache
def broker_name() -> str:
    return content_digest(BROKER_LOCK)[:8]


@cache
def apprise_name() -> str:
    return content_digest(APPRISE_LOCK)[:8]


@cache
def uv_name() -> str:
    return f"{UV_VERSION}-{content_digest(UV_LOCK)[:8]}"
