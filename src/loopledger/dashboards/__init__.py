"""Each panel, defined once and drawn for Grafana and for the built-in page."""
