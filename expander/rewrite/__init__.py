"""Parse the query DSL and build expanded clauses. This package performs no I/O."""
