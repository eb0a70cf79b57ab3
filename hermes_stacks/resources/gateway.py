"""A retired provider, kept because the state of release 0.1.0 names it."""

from hermes_stacks.resources.provider import Retired


class GatewayProvider(Retired):
    pass
