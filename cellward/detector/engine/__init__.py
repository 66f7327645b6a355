"""Scoring windows and summing clipped gradients, fast."""
