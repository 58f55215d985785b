"""Benchmarks of word similarity, explanations and substitutes, including the source papers' experiments."""
