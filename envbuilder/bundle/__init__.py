"""Bundles: a lock and all its files in one folder, which installs with no network."""
