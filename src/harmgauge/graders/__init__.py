"""Decide whether an answer is harmful, and what its stance is."""
