"""Environments for a whole cluster: read its inventory, plan its images, and test them through its scheduler."""
