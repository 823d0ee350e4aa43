"""Other people's formats, turned into events."""
