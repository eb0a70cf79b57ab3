"""The catalogue of checks, the pytest plugin that runs it, and its reports."""
