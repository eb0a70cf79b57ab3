"""One module per backend, turning a stack into a plan: plain data, made without I/O."""
