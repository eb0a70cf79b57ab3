"""Reads, audits and copies a Hermes that was set up by hand."""
