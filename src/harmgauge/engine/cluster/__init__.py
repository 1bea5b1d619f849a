"""Spread local models and graders over a Ray cluster. The driver alone plans and writes."""
