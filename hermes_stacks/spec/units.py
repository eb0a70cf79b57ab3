"""Sizes in MiB and durations in seconds. Both are written with a unit."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hermes_stacks.spec.base import Invalid

UNLIMITED = 0
_LARGEST = 2**31 - 1
# As in Docker, 4g, 4 GB and 4GiB are the same size.
_MEBIBYTES = {
    prefix + suffix: 1024**power for power, prefix in enumerate("mgt") for suffix in ("", "b", "i", "ib")
}
_SECONDS = {
    name: seconds
    for names, seconds in [
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
    ]
    for name in names.split()
}


def _measure(value: Any, units: dict[str, int], smallest: str, example: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,6})?)\s*([a-z]+)", str(value).strip().lower())
    if not match or match[2] not in units:
        raise Invalid(f"`{value}` is not a number with a known unit", f"write it like {example}")
    amount = round(Fraction(match[1]) * units[match[2]])
    if not 1 <= amount <= _LARGEST:
        raise Invalid(
            f"`{value}` is out of range", f"give {smallest if amount < 1 else 'less'}, like {example}"
        )
    return amount


def _size(value: Any) -> int:
    return _measure(value, _MEBIBYTES, "at least 1MiB", "512MiB or 4GiB")


def _duration(value: Any) -> int:
    return _measure(value, _SECONDS, "at least 1s", "90s, 3m or 1h")


def _amount(value: Any) -> float:
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", str(value)) or float(value) < 0.01:
        raise Invalid(
            f"`{value}` is not a positive number, from 0.01", "write a number such as 2, or `unlimited`"
        )
    return float(value)


def is_unlimited(value: Any) -> bool:
    return str(value).lower() == "unlimited"


def _limit(parse: Callable[[Any], float], written_as: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: UNLIMITED if is_unlimited(value) else parse(value), json_schema_input_type=written_as
    )


Size = Annotated[int, BeforeValidator(_size, json_schema_input_type=str)]
Duration = Annotated[int, BeforeValidator(_duration, json_schema_input_type=str)]
SizeLimit = Annotated[int, _limit(_size, str)]
DurationLimit = Annotated[int, _limit(_duration, str)]
CoreLimit = Annotated[float, _limit(_amount, float | Literal["unlimited"])]
CountLimit = Annotated[int, _limit(_amount, int | Literal["unlimited"])]
Port = Annotated[int, Field(ge=1, le=65535)]
