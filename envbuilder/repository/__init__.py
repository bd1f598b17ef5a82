"""Work out a request from a repository: what it declares, what its code imports, and when it was written."""
