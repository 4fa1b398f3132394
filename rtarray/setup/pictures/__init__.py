"""Pictures of arrays and recordings. They need the `pictures` extra."""
