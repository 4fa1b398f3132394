"""Model files, emission scorers and the second pass. They know no clock, thread, socket or path."""
