"""One folder per runtime. Workers import this package, so it and its subpackages import nothing."""
