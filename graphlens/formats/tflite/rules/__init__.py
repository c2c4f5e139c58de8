"""What can be wrong in a TFLite or Circle file."""

from ....naming.findings import rules_in
from . import names, signatures, wiring

RULES = rules_in(wiring, names, signatures)
