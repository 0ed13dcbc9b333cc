"""What the research commands return and print."""
