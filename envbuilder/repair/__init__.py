"""Merge the findings of the rules and the proof, and search for the versions that fix them."""
