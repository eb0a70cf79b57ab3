"""The command line. It adds convenience; plain `pulumi` does the whole job."""

import atexit
import gc

# A third of a short command's time would go to collecting among imports, and again at exit.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
