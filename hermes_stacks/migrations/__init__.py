"""Converts what earlier releases stored, once, as it is read. All other code knows one format of each."""
