"""Read answers that were logged elsewhere."""
