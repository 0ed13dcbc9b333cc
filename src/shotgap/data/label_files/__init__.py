"""Files that say which class each image has: one reader for each kind, and `image_paths` to find the images."""
