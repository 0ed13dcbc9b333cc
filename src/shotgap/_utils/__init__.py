"""Plumbing that knows nothing of images: messages, shared options, files and devices."""
