"""`python:` models: a function, such as a whole application with its guardrails."""
