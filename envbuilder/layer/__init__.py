"""A researcher's own packages, in a folder over a site's read-only image."""
