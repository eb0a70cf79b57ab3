argument_specs:
  main:
    short_description: Hide each account's processes from the others. It is host-wide, and stays.
    description:
      - Root and the members of the group hermes-stacks-proc still see every process.
    options: {}
