"""Which tensors diverge over all samples, and a hint at the node where that begins."""
