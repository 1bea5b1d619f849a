"""Plan a run, carry it out, and resume it."""
