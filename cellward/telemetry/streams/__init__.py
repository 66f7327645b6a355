"""Telemetry in Kafka and InfluxDB."""
