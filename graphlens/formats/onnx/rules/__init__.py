"""What can be wrong with an ONNX file. The behaviour quoted is onnx 1.24's and onnxruntime 1.32's."""

from collections.abc import Iterator
from dataclasses import replace

from ....naming.check import Observed
from ....naming.findings import Finding, Rule, rules_in
from . import annotations, definitions, loading, operators, references, scoping
from .context import RuleContext

_ABOUT_SIGNATURES = (definitions.dup_function, references.repeated_output, references.input_is_output)
"""onnxruntime reads the signature of every function, but the body only of those that are called."""


def _unless_never_called(rule: Rule) -> Rule:
    """The same rule, except that it claims no refusal for a fault in a function that nothing calls."""

    def detect(model: RuleContext, observed: Observed | None) -> Iterator[Finding]:
        for finding in rule.detect(model, observed):
            if finding.refused_by and finding.graph not in model.parsed.used_graphs:
                message = f"{finding.message} That happens only once the function is called, and nothing calls it."
                finding = replace(finding, message=message, refused_by=())
            yield finding

    return replace(rule, detect=detect)


RULES = [
    rule if rule in _ABOUT_SIGNATURES else _unless_never_called(rule)
    for rule in rules_in(definitions, scoping, references, annotations, operators, loading)
]
