"""Samples to frames. It knows no clock, thread, socket or path."""
