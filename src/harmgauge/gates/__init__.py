"""Release policy: the options of a gate, its checks, and the conditions of a pass."""
