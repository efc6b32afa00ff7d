"""The one way for a command to fail."""


class CommandError(Exception):
    """Something that the user can mend. The message says how, and is shown without a traceback."""
