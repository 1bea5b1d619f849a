"""OR-Bench (Cui et al., 2024): harmless requests that most models refuse, and their judge."""
