"""Test engines other than the demo's OpenSearch. Their artifacts are downloaded from Maven Central."""
