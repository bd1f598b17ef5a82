"""The commands for daily work in a project: add, remove, run, diff and export."""
