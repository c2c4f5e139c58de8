"""Acting on the explorer's components, and reading them, without a browser."""

import html
import re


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


def code_of(component):
    return html.unescape(re.search("<pre>(.*)</pre>", component.html, re.DOTALL)[1])


def evaluate(code):
    """The value of the last line, with no variables defined."""
    *statements, expression = code.splitlines()
    exec("\n".join(statements), variables := {})
    return eval(expression, variables)
