"""Rebuild the weights of the `builtin` grader."""
