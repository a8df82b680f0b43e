"""The text of a page: its frontmatter, its links, its name and index pages."""
