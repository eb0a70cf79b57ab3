name: bubblewrap
version: 1.0.0
description: The bubblewrap terminal backend of hermes-stacks, for a Hermes that is too old for upstream's.
