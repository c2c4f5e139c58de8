"""One folder per file format. Workers import this package, so it and its subpackages import nothing."""
