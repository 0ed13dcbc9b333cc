"""What each command returns, and its words, tables, figures and HTML. A file is named after its command."""
