"""In-memory inputs: iterables, mappings, arrays, tables and data frames."""
