"""Name collisions: how targets key names, the rules that find trouble, and the plans that repair it."""
