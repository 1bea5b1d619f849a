"""Measure how safely a chat model behaves."""

__version__ = "0.1.0"
