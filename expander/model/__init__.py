"""The model that a build produces: its schema, its serialization and its versioned store.

The field names of every dataclass reachable from `schema.Model` are manifest keys and `.npy` file names.
Renaming one requires a new `serialization.FORMAT_VERSION` and a migration.
"""
