"""Named in the state of release 0.1.0."""

from hermes_stacks.resources.provider import Retired


class SubstrateProvider(Retired):
    pass
