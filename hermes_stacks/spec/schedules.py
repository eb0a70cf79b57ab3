"""When a job runs, and by which clock."""

import re
from calendar import monthrange
from collections.abc import Iterator
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator

from hermes_stacks.spec.base import Invalid, suggest
from hermes_stacks.spec.text import Text
from hermes_stacks.trees import Tree

_INTERVAL = re.compile(r"every ([1-9][0-9]{0,4}) ?(m|mins?|minutes?|h|hrs?|hours?|d|days?)")
_MINUTES = {"m": 1, "h": 60, "d": 1440}
_NAMED = "jan feb mar apr may jun jul aug sep oct nov dec", "sun mon tue wed thu fri sat"
_FIELDS = ((0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, _NAMED[0]), (0, 7, _NAMED[1]))


def _is_field(text: str, lowest: int, highest: int, names: str) -> bool:
    values = "|".join([*(f"0?{number}" for number in range(lowest, highest + 1)), *names.split()])
    part = rf"(\*|({values})(-({values}))?)(/[1-9][0-9]?)?"
    return bool(re.fullmatch(f"{part}(,{part})*", text))


def _numbers(field: str, lowest: int, highest: int, names: str) -> Iterator[int]:
    named = {name: number for number, name in enumerate(names.split(), lowest)}
    for part in field.replace("*", f"{lowest}-{highest}").split(","):
        span, _, step = part.partition("/")
        ends = [named[end] if end in named else int(end) for end in span.split("-")]
        last = highest if step and len(ends) == 1 else ends[-1]
        around = [*range(ends[0], highest + 1), *range(lowest, last + 1)]
        yield from (range(ends[0], last + 1) or around)[:: int(step or 1)]


def _schedule(text: str) -> str:
    words = text.lower().split()
    is_cron = len(words) == len(_FIELDS) and all(
        _is_field(word, *field) for word, field in zip(words, _FIELDS, strict=True)
    )
    if not (is_cron or _INTERVAL.fullmatch(" ".join(words))):
        raise Invalid(
            f"`{text}` is not a schedule", 'write it like `every 30m`, or as cron does: "0 8 * * 1"'
        )
    return " ".join(words)


def never_comes(schedule: str) -> bool:
    """Returns whether none of a schedule's months has any of its days, as with 31 February."""
    if _INTERVAL.fullmatch(schedule) or schedule.split()[4] != "*":  # a weekday is enough by itself
        return False
    days, months = (_numbers(schedule.split()[index], *_FIELDS[index]) for index in (2, 3))
    return min(days) > max(monthrange(2000, month)[1] for month in months)  # a leap year


def as_hermes_keeps_it(schedule: str) -> Tree:
    if interval := _INTERVAL.fullmatch(schedule):
        return {
            "kind": "interval",
            "minutes": int(interval[1]) * _MINUTES[interval[2][0]],
            "display": schedule,
        }
    return {"kind": "cron", "expr": schedule, "display": schedule}


def _timezone(name: str) -> str:
    known = {zone.lower(): zone for zone in available_timezones()}
    if known and name.lower() not in known:  # without a database here, the proof asks the host's
        raise Invalid(
            f"`{name}` is not a time zone", suggest(name, known.values(), "write it like Europe/Berlin")
        )
    return known.get(name.lower(), name)


Schedule = Annotated[Text, AfterValidator(_schedule)]
Timezone = Annotated[Text, AfterValidator(_timezone)]
