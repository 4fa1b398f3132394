"""Finding what is wrong with an array or its profile, from a little speech."""
