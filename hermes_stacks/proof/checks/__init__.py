"""The catalogue. Each module is a topic, and each id starts with a topic."""
