from typing import Annotated

from hermes_stacks.spec.base import Section
from hermes_stacks.spec.text import Text, matching

_Name = Annotated[Text, matching(r"\w[\w.-]{0,63}", "a name", "main")]
# Plain HTTP would show the key to the network.
_ApiUrl = Annotated[
    Text,
    matching(
        r"(https://[\w.-]+|http://(localhost|127(\.\d+){3}))(:\d+)?(/[\w./-]*)?",
        "an https:// address",
        "https://daytona.example.com/api",
    ),
]


class Cloud(Section):
    exclusive: bool = False
    """Declares that nothing else uses this environment, organization or project, so that `purge` may delete
    what Hermes has made there since the first `up`."""


class Modal(Cloud):
    environment: _Name | None = None
    """Default: the workspace's default environment."""


class Daytona(Cloud):
    region: _Name | None = None
    """Such as `us` or `eu`. Default: the organization's."""
    api_url: _ApiUrl | None = None
    """The API's address, for a Daytona that you host yourself."""


class Vercel(Cloud):
    pass
