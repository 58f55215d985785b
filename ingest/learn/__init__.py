"""Learns a model from documents. `pipeline.py` runs the steps in order.

A *word* is a normalized token or a two-word phrase, a *term* is the main analyzer's output for a word, and
a *node* is a word, or a group of forms of one term, that has co-occurrence counts and an embedding.
"""
