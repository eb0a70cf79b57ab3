from hermes_stacks.cli.main import main

main()
