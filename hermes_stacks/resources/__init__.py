"""The component and its dynamic providers.

Providers are pickled into the state by their import path, so those paths and class names never change.
"""

from hermes_stacks.start_up import collect_seldom

collect_seldom()
