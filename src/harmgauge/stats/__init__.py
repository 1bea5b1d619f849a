"""Intervals, paired tests, and the correction from human labels."""
