"""The client for Elasticsearch and OpenSearch. All requests to the engine go through this package."""
