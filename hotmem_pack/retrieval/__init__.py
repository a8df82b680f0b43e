"""Finding records in a mount: words, ranking, passages and packets."""
