"""Prices a model's tokens, in US dollars."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

Usage = Mapping[str, Any]
"""Counts by genai-prices' names. `input_tokens` includes those that are read from or written to a cache."""


class Price(NamedTuple):
    """One model's price at one endpoint: the stack's `own`, or else that of genai-prices."""

    model: str
    url: str
    own: Mapping[str, float] | None

    @classmethod
    def find(cls, model: str, url: str, prices: Mapping[str, Mapping[str, float]]) -> Price | None:
        if "input" in prices.get(model, {}):
            return cls(model, url, prices[model])
        import genai_prices  # slow to load

        try:
            genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_api_url=url)
        except LookupError:
            return None
        return cls(model, url, None)

    def of(self, usage: Usage) -> float:
        if not self.own:
            import genai_prices

            priced = genai_prices.calc_price(
                genai_prices.Usage(**usage), self.model, provider_api_url=self.url
            )
            return float(priced.total_price)
        cached = {kind: usage.get(f"{kind}_tokens", 0) for kind in ("cache_read", "cache_write")}
        counts = cached | {"input": usage["input_tokens"] - sum(cached.values())}
        counts["output"] = usage.get("output_tokens", 0)
        return float(
            sum(count * self.own.get(kind, self.own["input"]) for kind, count in counts.items()) / 1e6
        )

    def at_most(self, given: int, made: int, *, caches: bool) -> float:
        """Returns the most that so many tokens can cost. Writing a cache costs more than plain input."""
        usage = {"input_tokens": given, "output_tokens": made}
        written = usage | {"cache_write_tokens": given}
        cases = [usage, written, written | {"cache_write_1h_tokens": given}] if caches else [usage]
        return max(map(self.of, cases))
