"""Each result as a tree of blocks: its findings, caveats and tables, in their order."""
