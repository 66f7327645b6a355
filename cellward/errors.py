"""The errors that a user can mend."""


class CellwardError(Exception):
    """A refusal whose message is one line that names the cause and, if there is one, the cure."""
