"""What can be wrong with the names in a GraphDef."""

from ....naming.findings import rules_in
from . import definitions, references

RULES = rules_in(definitions, references)
