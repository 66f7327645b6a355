"""The synthetic network and public data sets."""
