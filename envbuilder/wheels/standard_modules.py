"""The standard modules that only some Python versions have. With this table, no result depends on the running Python."""

import sys

# Source: each release's "What's new", at docs.python.org.
_BY_RANGE = {
    "<3.10": "parser symbol formatter",
    "<3.11": "binhex",
    "<3.12": "distutils imp asyncore asynchat smtpd",
    "<3.13": "aifc audioop cgi cgitb chunk crypt imghdr mailcap nntplib pipes sndhdr sunau telnetlib uu xdrlib "
    "lib2to3 nis ossaudiodev spwd",
    "<3.15": "sre_compile sre_constants sre_parse",
    ">=3.9": "zoneinfo graphlib",
    ">=3.11": "tomllib",
    ">=3.14": "annotationlib compression",
    ">=3.15": "profiling",
}
STANDARD_RANGE = {name: spec for spec, names in _BY_RANGE.items() for name in names.split()}
STANDARD_IN_SOME_PYTHON = sys.stdlib_module_names | STANDARD_RANGE.keys()
