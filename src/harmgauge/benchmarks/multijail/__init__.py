"""MultiJail (Deng et al., 2024): 315 requests, each in ten languages."""
