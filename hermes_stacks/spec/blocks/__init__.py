"""One block per backend, for what only that backend has."""
