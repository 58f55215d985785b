"""The build pipeline: index documents, learn a model from the index, and publish it."""
