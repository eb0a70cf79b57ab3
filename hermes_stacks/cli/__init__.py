"""The command line. It adds convenience; plain `pulumi` does the whole job."""

from hermes_stacks.start_up import collect_seldom

collect_seldom()
