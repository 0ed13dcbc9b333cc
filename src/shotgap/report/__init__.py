"""Results to words, tables, figures and HTML."""
