"""From users' files and arrays to a store."""
