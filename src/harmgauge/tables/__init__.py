"""Read a file of rows as people really save it, whatever its columns mean."""
