"""The smoke test's own code, which runs in the environment under test. It needs Python 3.8 and downloads nothing.

It is sent as a zip file under another package name, so its imports are relative. torch and other libraries are
imported inside the checks, so that a broken import fails only one check, in a process that can be stopped.
"""
