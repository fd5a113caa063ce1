"""Files, SQLite, spreadsheets, settings and text formatting. Nothing here imports JAX."""
