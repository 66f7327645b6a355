"""An edge's part in a round."""
