"""Looks at a stack without changing it, for `status`, `drift`, `logs`, `usage` and the checks."""
