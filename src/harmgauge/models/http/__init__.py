"""What `openai:` and `anthropic:` share: addresses, proxies, TLS and the connection."""
