"""Index management: creating, filling and replacing indices, and reading their documents."""
