"""A Hermes that was set up by hand: its files, the audit of it, and the stack that it becomes."""
