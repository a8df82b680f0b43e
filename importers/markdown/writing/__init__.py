"""Records as a folder of pages."""
