"""The benchmark of single operators. It is a package because bench has a compare.py of its own."""
