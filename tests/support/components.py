"""Acting on the explorer's components, and reading them, without a browser."""

import html
import re

from lab import until


def part(explorer, kind):
    """A component by its kind, such as "value", "canvas", "notice" or the name of a tab."""
    return explorer._components[kind]


def cells(view):
    return re.findall(r'<td title="\[.*?>(.*?)</td>', view.html)


def click(component, *actions):
    """Each action is a name, or a name and a value after a space."""
    for action in actions:
        name, _, value = action.partition(" ")
        component.act(name, value)


def settled(explorer):
    """The explorer, once the work that its Run button or its menu of colours started has ended."""

    def is_idle():
        with explorer._controller.lock:
            return "% &middot; Stop" not in part(explorer, "toolbar").html

    until(is_idle, 120)
    return explorer


def code_of(component):
    return html.unescape(re.search("<pre>(.*)</pre>", component.html, re.DOTALL)[1])


def evaluate(code):
    """The value of the last line, with no variables defined."""
    *statements, expression = code.splitlines()
    exec("\n".join(statements), variables := {})
    return eval(expression, variables)
