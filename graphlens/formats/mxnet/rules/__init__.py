"""What can be wrong in a symbol. Variables that share a name are the target's `dup_input`."""

from ....naming.findings import rules_in
from . import names, partitions

RULES = rules_in(names, partitions)
