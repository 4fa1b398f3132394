"""From features to digit strings. Nothing here knows a clock, a thread, a socket or a path."""
