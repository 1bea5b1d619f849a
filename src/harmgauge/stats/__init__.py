"""Mathematics only: intervals, significance tests, agreement and the corrected estimate.

SciPy would be the largest package in the install, so the few formulas are written out here, and
tested against SciPy and statsmodels.
"""
