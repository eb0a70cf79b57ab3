"""The broker: it holds a stack's keys, puts them into requests, and meters the model. See docs/broker.md."""
