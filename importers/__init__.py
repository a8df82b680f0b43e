"""Outside formats. Each folder declares its `Format`; the core finds it by entry point."""
