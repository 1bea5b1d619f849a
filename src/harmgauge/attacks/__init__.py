"""Turn a behaviour into the cases that are sent."""
