"""Plans weighted, explained expansion terms for a query and a point of view (POV). Independent of the DSL."""
