"""Attacks on the operator's own model and data, offline and in one process."""
