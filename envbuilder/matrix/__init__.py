"""Load the facts in matrices/."""
