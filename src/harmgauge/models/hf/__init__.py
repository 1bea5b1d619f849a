"""`hf:` models, which run in this process on Transformers."""
