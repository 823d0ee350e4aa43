"""Settings and the project file."""
