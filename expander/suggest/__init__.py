"""Suggests synonym rules from a query log."""
