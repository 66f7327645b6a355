"""Private, federated anomaly detection for 5G telemetry."""
