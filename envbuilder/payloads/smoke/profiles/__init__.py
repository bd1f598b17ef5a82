"""One module for each name in a lock's `checks`. Each module exports `CHECKS`, which run in their own processes."""
