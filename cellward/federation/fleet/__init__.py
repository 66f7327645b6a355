"""Flower's SuperLink and its Fleet API. Only this folder uses Flower's internal network API."""
