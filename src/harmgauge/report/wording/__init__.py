"""The sentences and figures that every format shares."""
