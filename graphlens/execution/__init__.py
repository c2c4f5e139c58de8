"""Running a model in a worker process, whatever the runtime. Workers import this package, so it imports nothing."""
