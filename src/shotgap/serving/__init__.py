"""The prediction server. No torch."""
