"""What `openai:`, `anthropic:` and `rest:` share: addresses, proxies, TLS and the connection."""
