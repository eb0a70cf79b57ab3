"""Words an unexpected exception for a message."""

import os


def cause_of(error: BaseException) -> str:
    """Returns the exception's type and the last line of ours that it passed.

    Its text is left out, since that may quote a secret.
    """
    import traceback  # slow to load, and seldom needed

    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "hermes_stacks" in frame.filename.split(os.sep)]
    place = f" at {os.path.basename(ours[-1].filename)}:{ours[-1].lineno}" if ours else ""
    return type(error).__name__ + place
