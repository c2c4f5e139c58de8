"""Name collisions: how targets key names, the rules that find trouble, and the plans that repair it.

`check`, `lookup` and their messages all read one table per target, so they cannot disagree. A rule holds its detection,
message, repair and documentation.
"""
