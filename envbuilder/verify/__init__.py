"""The proof: would these packages import beside each other? docs/verify.md explains how it works."""
