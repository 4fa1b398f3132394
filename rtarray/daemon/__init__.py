"""The processes, and the sockets between them."""
