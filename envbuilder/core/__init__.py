"""What all other packages share: frozen values, errors, output, files, HTTP and the masking of secrets."""
