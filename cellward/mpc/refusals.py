"""The two ways in which a secure sum goes wrong."""

from cellward.errors import CellwardError


class ContributionRefused(CellwardError):
    """One edge's contribution is left out; the round goes on."""


class RoundAborted(CellwardError):
    """The round gives no sum. Its number is used up, and the next round starts afresh."""
