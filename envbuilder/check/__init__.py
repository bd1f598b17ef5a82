"""`check`: read requirements files, locks and Dockerfiles, and check the packages that they would install."""
