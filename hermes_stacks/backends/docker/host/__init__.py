"""The part of this backend that runs on the host, as part of the host agent."""
