"""What a wrapper does with actions, as its source shows.

A trial would need the user's environment, would move it, and would miss a rare change.
"""

import ast
import enum
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import gymnasium


class ActionUse(enum.IntEnum):
    PASSES_ON = 0
    READS = 1
    MAY_CHANGE = 2


def action_use_of(wrapper: type) -> ActionUse:
    """The most that any of its `step` methods does, inherited ones included."""
    owners = (cls for cls in wrapper.__mro__ if "step" in vars(cls) and cls is not gymnasium.Env)
    return max(_use_in(vars(cls)["step"]) for cls in owners)


def _use_in(step: Callable[..., Any]) -> ActionUse:
    try:
        source = textwrap.dedent(inspect.getsource(step))
        _, action = inspect.signature(step).parameters
        nodes = list(ast.walk(ast.parse(source)))
    except (OSError, SyntaxError, TypeError, ValueError):
        return ActionUse.MAY_CHANGE

    def is_action(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == action

    passed: list[list[ast.expr]] = []
    written: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(attr="step"), args=arguments, keywords=keywords):
                passed.append([*arguments, *(each.value for each in keywords)])
            case ast.Name(ctx=ast.Store()):
                written.append(node)
            case ast.Assign(targets=[ast.Name()], value=aliased):
                written.append(aliased)
            case ast.Subscript(value=whole, ctx=ast.Store()) | ast.keyword(arg="out", value=whole):
                written.append(whole)
    is_passed_on = passed and all(len(each) == 1 and is_action(each[0]) for each in passed)
    if not is_passed_on or any(map(is_action, written)):
        return ActionUse.MAY_CHANGE
    return ActionUse.READS if sum(map(is_action, nodes)) > len(passed) else ActionUse.PASSES_ON
