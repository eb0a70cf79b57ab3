"""Moves a stack to another host. docs/architecture.md has the steps."""
