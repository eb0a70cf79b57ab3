"""The patches of Hermes, by topic. docs/hermes.md lists them."""
