from hermes_stacks.resources.program import main

main()
