"""Backups that the host makes by itself."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.host import HostKey
from hermes_stacks.spec.text import HostPath, Text

_S3 = re.compile(r"s3:(https?://)?[\w.\[\]:-]+(/[\w.+=-]+)+/?", re.ASCII)
_SFTP = re.compile(
    r"sftp:(?P<url>//)?(?P<user>\w[\w.-]*)@(?P<host>\w[\w.-]*)(?(url)(:(?P<port>\d{1,5}))?/|:)[\w./+=-]+",
    re.ASCII,
)
_HOURS = {"hourly": 1, "daily": 24, "weekly": 7 * 24}
_Count = Annotated[int, Field(ge=0, le=100_000)]


def _repository(text: str) -> str:
    if text.startswith("/"):
        return TypeAdapter(HostPath).validate_python(text)
    if not (_S3.fullmatch(text) or _SFTP.fullmatch(text)):
        raise Invalid(  # not quoted, since it may have a password in it
            "is not an address that restic can be given",
            "write s3:https://HOST/BUCKET/FOLDER, sftp:USER@HOST:/FOLDER or /FOLDER, without credentials",
        )
    return text


def _schedule(value: Any) -> str:
    text = str(value).strip().lower()
    if not (text in _HOURS or re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", text)):
        raise Invalid(
            f"`{value}` is not a schedule", 'write hourly, daily, weekly, or a time such as "02:30"'
        )
    return text


class Keep(Section):
    last: _Count = 0
    """How many of the newest snapshots to keep."""
    hourly: _Count = 0
    """How many hourly snapshots to keep."""
    daily: _Count = 0
    """How many daily snapshots to keep."""
    weekly: _Count = 0
    """How many weekly snapshots to keep."""
    monthly: _Count = 0
    """How many monthly snapshots to keep."""
    yearly: _Count = 0
    """How many yearly snapshots to keep."""

    @model_validator(mode="after")
    def _keeps_something(self) -> Self:
        if not any(count for _, count in self):
            raise Invalid("would keep no snapshot", "write it like {daily: 7, weekly: 4}")
        return self


class Backup(Section):
    repository: Annotated[Text, AfterValidator(_repository)]
    """`s3:https://HOST/BUCKET/FOLDER`, `sftp:USER@HOST:/FOLDER`, `sftp://USER@HOST:PORT//FOLDER`, or a folder
    on the host."""
    schedule: Annotated[str, BeforeValidator(_schedule)] = "daily"
    """`hourly`, `daily`, `weekly`, or a time of each day on the host's clock, such as `"02:30"`."""
    keep: Keep | None = None
    """Which snapshots stay. Default: 7 daily, 4 weekly and 6 monthly ones, and with `hourly` 24 of those."""
    host_key: HostKey | None = None
    """The public key of an SFTP server."""

    @property
    def hours_apart(self) -> int:
        return _HOURS.get(self.schedule, 24)

    @property
    def kept(self) -> dict[str, int]:
        usual = Keep(hourly=24 if self.schedule == "hourly" else 0, daily=7, weekly=4, monthly=6)
        return {period: count for period, count in self.keep or usual if count}

    @property
    def sftp(self) -> dict[str, str] | None:
        """The SFTP server's `user`, `host` and `port`, or None for another kind of repository."""
        if not (match := _SFTP.fullmatch(self.repository)):
            return None
        return {"user": match["user"], "host": match["host"], "port": match["port"] or "22"}
