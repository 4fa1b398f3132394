"""Frames to events. It knows no clock, thread, socket or path."""
