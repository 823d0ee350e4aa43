"""Statistics over the views."""
