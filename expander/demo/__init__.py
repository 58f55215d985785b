"""`expander demo`: a local engine, a sample dataset and example searches."""
