"""Results held against what was said."""
