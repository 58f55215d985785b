"""Measures the quality of expansion terms against model-labelled pairs."""
