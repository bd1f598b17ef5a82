"""The compatibility rules, and the choice of a stack by them. Nothing here does any I/O."""
