"""Programs that are installed in a stack's policy folder. Standard library only, Python 3.9."""
