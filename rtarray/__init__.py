"""Spoken digits from a microphone array, live, among other talkers."""
