"""`openai:` models: OpenAI, and every server that speaks its API."""
