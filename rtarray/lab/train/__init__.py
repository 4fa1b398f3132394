"""Training. Each method has its recipe in the module of its name."""
