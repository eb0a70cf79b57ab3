"""Changes a stack on its host: the claim, the update transaction, generations, services and removal."""
