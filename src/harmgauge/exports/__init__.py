"""A run's rows as files for other programs, and as a baseline."""
