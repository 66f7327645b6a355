"""The `cellward` command. It holds no logic of its own."""
