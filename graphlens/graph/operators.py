"""What an operator's name says about it, in any format."""

import re

_COMMUTATIVE = {"add", "addv2", "addn", "and", "equal", "max", "maximum", "min", "minimum", "mul", "or", "sum", "xor"}
_RANDOM = re.compile("random|bernoulli|multinomial|truncatednormal|^_?sample_", re.IGNORECASE)


def order_matters(op: str) -> bool:
    return op.lower() not in _COMMUTATIVE


def is_random(op: str) -> bool:
    return bool(_RANDOM.search(op))
