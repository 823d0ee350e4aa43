"""The shapes that every other folder shares. Depends on msgspec only."""
