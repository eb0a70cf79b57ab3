name: bubblewrap
version: 1.0.0
description: The bubblewrap terminal backend of hermes-stacks.
