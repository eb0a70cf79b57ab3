"""A project on disk: its stack files, presets, keys and Pulumi engine."""
