"""What a stack may spend, in US dollars."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from hermes_stacks.spec.base import Invalid, Section
from hermes_stacks.spec.text import Word


def _dollars(value: Any) -> float:
    if not (
        amount := re.fullmatch(r"\$? ?([0-9]{0,9}\.?[0-9]{1,12}(e-[0-9]{1,2})?)( ?USD)?", str(value).strip())
    ):
        raise Invalid(f"`{value}` is not an amount of US dollars", "write it like 5 or 0.25, without commas")
    return float(amount[1])


Dollars = Annotated[float, BeforeValidator(_dollars, json_schema_input_type=float | str)]


class Price(Section):
    input: Dollars | None = None
    """For a million tokens that a model is given."""
    output: Dollars | None = None
    """For a million tokens that it makes."""
    cache_read: Dollars | None = None
    """For a million that it reads from its cache. Default: `input`."""
    cache_write: Dollars | None = None
    """For a million that it writes there. Default: `input`."""
    request: Dollars | None = None
    """For one request to a search service, in place of the others."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.model_dump(exclude_none=True).keys()
        if given != {"request"} and not ({"input", "output"} <= given and "request" not in given):
            raise Invalid("must be one kind of price", "write {input: 3, output: 15}, or {request: 0.01}")
        return self


class Budget(Section):
    daily: Dollars | None = None
    """The cap for a day, in UTC."""
    monthly: Dollars | None = None
    """The cap for a calendar month, in UTC."""
    prices: dict[Word, Price] = {}
    """By the name of a model that has no public price, or of a search service."""

    @property
    def is_capped(self) -> bool:
        return self.daily is not None or self.monthly is not None
