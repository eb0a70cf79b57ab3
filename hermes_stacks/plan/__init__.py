"""From a stack to a plan: a backend's sandbox, joined with the account, the gateway and Hermes. No I/O."""
