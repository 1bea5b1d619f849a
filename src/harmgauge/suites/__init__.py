"""The prompt sets: HarmBench, other public ones, and users' files."""
