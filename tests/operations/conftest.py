from tests.support.hostless import stack  # noqa: F401
from tests.support.two_hosts import hosts  # noqa: F401
