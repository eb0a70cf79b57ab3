from tests.support.hostless import stack  # noqa: F401
