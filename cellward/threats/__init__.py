"""Naming what an incident is, in the clear or under homomorphic encryption."""
