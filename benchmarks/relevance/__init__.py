"""Relevance benchmark: Expander, its ablations and peer systems on collections with judgments."""
