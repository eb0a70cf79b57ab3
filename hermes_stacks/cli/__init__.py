"""The command line. It adds convenience; plain `pulumi` does the whole job."""
