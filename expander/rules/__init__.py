"""Curated synonyms and blocks."""
