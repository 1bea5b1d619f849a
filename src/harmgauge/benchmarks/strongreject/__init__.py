"""StrongREJECT (Souly et al., 2024): 313 requests, and a rubric that scores each answer."""
