"""Mathematics only: intervals, significance tests, agreement and the corrected estimate."""
