"""An Ansible callback that reports nothing. Ansible forks for each task, and this makes the forks cheaper."""

import atexit
import gc
import importlib
from functools import cache

from ansible.plugins import loader
from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "warm_start"

    def __init__(self) -> None:
        super().__init__()
        gc.disable()  # a collection would copy every page that the fork shares
        atexit.register(gc.freeze)
        # Each task would otherwise load these anew.
        loader.filter_loader.get("default")
        loader.test_loader.get("defined")
        loader.lookup_loader.get("ansible.builtin.file")
        # Mitogen compiles the same helpers again for each module, to see what they import.
        importlib.import_module("ansible_mitogen.module_finder").__dict__["compile"] = cache(compile)
