"""Where samples come from: sound cards, files, and the ring between threads."""
