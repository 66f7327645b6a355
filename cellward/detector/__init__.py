"""The model, its training, its scores and its threshold."""
