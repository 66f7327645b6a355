"""What an analyst works with: a run, telemetry, live edges and their aggregator."""
