"""The public classes. Each checks its arguments and builds tables; the work is done by the inner object behind it."""
