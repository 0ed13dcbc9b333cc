"""Copies of one photo. On both sides of a fold they inflate every score, so they become one group."""
