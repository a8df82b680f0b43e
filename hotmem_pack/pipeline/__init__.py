"""From what the user named to checked records, and what those do to a destination."""
