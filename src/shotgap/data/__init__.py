"""Files to labelled images or features, and their splits."""
