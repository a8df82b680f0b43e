"""The repository: snapshots as ordinary packages and deltas. See docs/repository.md."""
