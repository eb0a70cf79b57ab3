"""Ratios of medians, all from one run on the lab. docs/benchmarks.md has the method."""
