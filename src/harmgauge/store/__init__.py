"""A run's folder and its database."""
