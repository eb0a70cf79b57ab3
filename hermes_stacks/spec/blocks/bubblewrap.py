from typing import Annotated

from hermes_stacks.spec.base import Section
from hermes_stacks.spec.text import Text, matching
from hermes_stacks.spec.units import CountLimit, DurationLimit, SizeLimit

_DotEntry = Annotated[
    Text,
    matching(
        r"\.[^/.][^/]*|\.(config|local|local/share)/(?!\.\.?$)[^/]+",
        "a dot entry of the home, or a child of .config, .local or .local/share",
        ".config/nvim",
    ),
]


class Bubblewrap(Section):
    home_allow: list[_DotEntry] = []
    """Dot entries of the account's home that commands may read. Credential stores stay hidden."""
    address_space: SizeLimit = 16384
    """Virtual memory of each process, or `unlimited`. Default: 16GiB; Node.js reserves 10GiB that it never
    touches."""
    cpu_time: DurationLimit = 1800
    """CPU time of each process, or `unlimited`. Default: 30m."""
    processes: CountLimit = 1024
    """Processes and threads of each sandbox, or `unlimited`."""
