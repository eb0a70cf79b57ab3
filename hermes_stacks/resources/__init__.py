"""The component and its dynamic providers.

Providers are pickled into the state by their import path, so those paths and class names never change.
"""
