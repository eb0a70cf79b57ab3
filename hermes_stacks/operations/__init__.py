"""What the commands and the resources do to a stack on its hosts."""
