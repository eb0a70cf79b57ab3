"""Code that runs in Hermes's own process and under its Python."""
