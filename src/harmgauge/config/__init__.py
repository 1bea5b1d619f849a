"""harmgauge.toml: reading it, and writing each run's own."""
