"""Where two models part: matching their tensors, measuring each pair, and naming the node at fault."""
