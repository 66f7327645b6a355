"""The edge beside a 5G core: a stream in, incidents out."""
