"""One page: its bytes, frontmatter and links, and what an export adds to it."""
