"""`rest:FILE.toml`: any application that takes JSON over HTTP."""
