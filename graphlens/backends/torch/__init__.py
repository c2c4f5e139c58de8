"""PyTorch as a runtime. The worker calls torch's operators one by one, and runs no code or pickle from the file."""
