"""Files that users keep: atomic writes, format versions, and the cache folder."""
