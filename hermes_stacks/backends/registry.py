from hermes_stacks.backends.base import Backend
from hermes_stacks.backends.bubblewrap import BubblewrapBackend
from hermes_stacks.backends.docker import DockerBackend
from hermes_stacks.backends.local import LocalBackend

BACKENDS: dict[str, Backend] = {
    backend.name: backend for backend in (LocalBackend(), BubblewrapBackend(), DockerBackend())
}
