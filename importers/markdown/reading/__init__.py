"""A folder of pages as records."""
