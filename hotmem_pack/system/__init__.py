"""Files, SQLite, archives, compression, threads and remote stores. Nothing here knows a record."""
