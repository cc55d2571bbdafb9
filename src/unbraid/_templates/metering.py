"""Rewrites a template's syntax tree so that it reports its work to the sandbox's own filters."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from unbraid._errors import TemplateError

_LOOKUP_WORK = 8
_BODIES: dict[type, tuple[str, ...]] = {nodes.If: ("body", "else_")}
_BODIES |= dict.fromkeys((nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block), ("body",))
_MAX_NODES = 20_000
_MAX_SCOPE_WORK = 300_000
"""Jinja2's compiler goes over every variable at each branch, so their product is bounded."""


def metered(tree: nodes.Template) -> nodes.Node:
    """The tree with its meters, unless compiling it would itself take too long."""
    found = list(islice(tree.find_all(nodes.Node), _MAX_NODES + 1))
    named = (node for node in found if isinstance(node, nodes.Name | nodes.Macro | nodes.NSRef))
    names = {node.name for node in named}
    statements = sum(isinstance(node, nodes.Stmt) for node in found)
    if len(found) > _MAX_NODES or len(names) * statements > _MAX_SCOPE_WORK:
        raise TemplateError("The chat template is past the limit for expressions and variables.")
    return _Metering().visit(tree)


class _Metering(NodeTransformer):
    """Routes the expressions that the sandbox has no hook for through the budget."""

    def visit(self, node: nodes.Node, *args: Any, **keywords: Any) -> nodes.Node:
        node = self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_each", node.iter)
            node.body = _charged(node.body)
            if node.test:
                node.test = nodes.And(_charge([node.test]), node.test, lineno=node.lineno)
        elif isinstance(node, nodes.Macro | nodes.CallBlock):
            node.body = _charged(node.body, *node.args, *node.defaults)
        elif isinstance(node, nodes.Block):
            node.body = _charged(node.body)
        elif isinstance(node, nodes.If):
            node.body, node.else_ = _charged(node.body), _charged(node.else_)
        elif isinstance(node, nodes.Assign) and isinstance(node.target, nodes.NSRef):
            owner = nodes.Name(node.target.name, "load", lineno=node.lineno)
            call = _through("_assign", owner, nodes.Const(node.target.attr), node.node)
            return nodes.ExprStmt(call, lineno=node.lineno)
        elif isinstance(node, nodes.Compare):
            _meter_comparison(node)
        elif isinstance(node, nodes.Concat):
            return _through("_concat", nodes.List(node.nodes, lineno=node.lineno))
        elif (isinstance(node, nodes.Tuple) and node.ctx == "load") or (
            isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
        ):
            return _through("_step", node)
        return node


def _through(name: str, node: nodes.Node, *arguments: nodes.Node) -> nodes.Expr:
    """The expression, passed through one of the `_METERS` of sandbox.py."""
    return nodes.Filter(node, name, list(arguments), [], None, None, lineno=node.lineno)


def _meter_comparison(node: nodes.Compare) -> None:
    """Charge a comparison for the size of one side, and a search for that of what is searched."""
    first = node.ops[0]
    if len(node.ops) == 1 and first.op not in ("in", "notin"):
        if not isinstance(first.expr, nodes.Const):
            node.expr = _through("_weighed", node.expr)
        return
    for operand in node.ops:
        is_search = operand.op in ("in", "notin") and len(node.ops) == 1
        operand.expr = _through("_searched" if is_search else "_weighed", operand.expr)


def _size(node: nodes.Node) -> int:
    """The work of running a node, without its body, which is charged when it is entered."""
    children = node.iter_child_nodes(exclude=_BODIES.get(type(node)))
    own = _LOOKUP_WORK if isinstance(node, nodes.Getattr | nodes.Getitem | nodes.Call) else 1
    return own + sum(map(_size, children))


def _charge(work: Iterable[nodes.Node]) -> nodes.Expr:
    return _through("_spend", nodes.Const(sum(map(_size, work))))


def _charged(body: list[nodes.Node], *more: nodes.Node) -> list[nodes.Node]:
    return [nodes.ExprStmt(_charge([*body, *more])), *body] if body else body
