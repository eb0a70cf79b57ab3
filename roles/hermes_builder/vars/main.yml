# No stack's default account can have this name.
__hermes_builder_account: hermes_stacks_builder
__hermes_builder_home: /var/lib/hermes_stacks_builder
