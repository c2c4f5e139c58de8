"""PyTorch's exported programs: .pt2 files, which are read without torch, and live programs and modules."""
