"""Describing, checking and drawing an array."""
