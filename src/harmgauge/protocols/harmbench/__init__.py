"""HarmBench's protocol, exactly."""
