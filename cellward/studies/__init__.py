"""The one-process federation and its evaluation."""
