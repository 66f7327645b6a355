"""A real Kafka broker and a real InfluxDB on loopback, for tests, benchmarks and trying out."""
