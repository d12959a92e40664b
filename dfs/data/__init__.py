"""The table model: a source of values, a schema of its columns, and what is known about its rows."""
