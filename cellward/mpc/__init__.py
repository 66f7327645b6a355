"""The secure sum."""
