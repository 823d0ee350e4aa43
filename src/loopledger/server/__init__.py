"""The HTTP server: wiring only."""
