"""What each backend makes of a stack. A backend is the module of its name. No I/O."""

from importlib import import_module

from hermes_stacks.backends.base import Backend


def backend_named(name: str) -> Backend:
    backend: Backend = import_module(f"hermes_stacks.backends.{name}").BACKEND
    return backend
