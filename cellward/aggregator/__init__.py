"""The aggregator's part in a round."""
