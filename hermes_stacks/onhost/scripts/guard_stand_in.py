"""The program that Hermes finds under each guard's name behind its wall."""

import os

from .guard_client import call_guard

if __name__ == "__main__":
    os._exit(call_guard())
