"""Examine an installed environment or a log, and find the smallest change that fixes its errors."""
