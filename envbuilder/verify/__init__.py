"""The proof: check, by reading their code, that packages can be imported together. See docs/verify.md."""
