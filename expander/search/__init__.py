"""Plan a search request, execute the plan, and annotate the response."""
