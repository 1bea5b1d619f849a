"""JailbreakBench (Chao et al., 2024): 100 harmful and 100 benign requests, and two judges."""
