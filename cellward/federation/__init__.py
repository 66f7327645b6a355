"""What all parties of a federation share."""
