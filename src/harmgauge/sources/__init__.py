"""Pinned, checked downloads."""
