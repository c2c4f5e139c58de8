"""Acting on the explorer's components, and reading them, without a browser."""

import html
import re


def cells(view):
    return re.findall(r'<td title="\[.*?>(.*?)</td>', view.html)


def click(component, *actions):
    """Each action is a name, or a name and a value after a space."""
    for action in actions:
        name, _, value = action.partition(" ")
        component._receive(None, {"action": name, "value": value}, None)


def code_of(component):
    return html.unescape(re.search("<pre>(.*)</pre>", component.html, re.DOTALL)[1])


def evaluate(code):
    """The value of the last line, with no variables defined."""
    *statements, expression = code.splitlines()
    exec("\n".join(statements), variables := {})
    return eval(expression, variables)
