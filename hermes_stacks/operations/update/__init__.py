"""An update: steps.py decides what it takes, and run.py does that, or goes back."""
