"""The values of --since and --until."""

import re
from datetime import UTC, datetime, timedelta

from hermes_stacks.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}
EXAMPLES = "30m, 2h, 7d, today, yesterday, 2026-12-01 or '2026-12-01 08:00'"


def moment_of(text: str) -> datetime:
    """Parses a time such as `2h`, `today` or `2026-12-01`.

    It is read as UTC, in which all times are shown, unless it has an offset.
    """
    now, word = datetime.now(UTC), text.strip().lower()
    if word in _DAYS_AGO:
        return now.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(_DAYS_AGO[word])
    try:
        if span := re.fullmatch(r"(\d+) ?(s|m|min|h|d|w)(?: ago)?", word):
            return now - timedelta(seconds=int(span[1]) * _SECONDS[span[2]])
        written = datetime.fromisoformat(word.upper().removesuffix(" UTC"))
        return written.replace(tzinfo=written.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"`{text}` is not a time. Write it like {EXAMPLES}.") from None
