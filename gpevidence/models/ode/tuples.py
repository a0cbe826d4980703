"""A function's code as if it returned tuples. Allocating a list would take most of its time."""

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType


@lru_cache(32)
def returning_tuples(code: CodeType) -> CodeType:
    """`return [a, b]` and `return np.array([a, b])` become `return a, b`.

    The code is left as it is unless its source is at hand, and still compiles to the same.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them once already
            return _recompiled(code, ast.parse("".join(linecache.getlines(code.co_filename))))
    except SyntaxError:
        return code


def _recompiled(code: CodeType, tree: ast.Module) -> CodeType:
    before = compile(tree, code.co_filename, "exec", dont_inherit=True)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            for statement in _returns(node):
                statement.value = statement.value and _as_tuple(statement.value)
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            node.body = _as_tuple(node.body)
    after = compile(tree, code.co_filename, "exec", dont_inherit=True)
    old, new = list(nested(before)), list(nested(after))
    return new[old.index(code)] if code in old and len(old) == len(new) else code


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef):
            yield from _returns(child)


def _as_tuple(node: ast.expr) -> ast.expr:
    match node:
        case ast.List(items) | ast.Call(
            ast.Attribute(ast.Name("np" | "numpy"), "array"), [ast.List(items)], []
        ) if not any(isinstance(item, ast.Starred) for item in items):
            # The tuples of all its branches must be of one type.
            floats: list[ast.expr] = [ast.BinOp(ast.Constant(1.0), ast.Mult(), x) for x in items]
            return ast.fix_missing_locations(ast.copy_location(ast.Tuple(floats, ast.Load()), node))
        case ast.IfExp(body=body, orelse=other):
            node.body, node.orelse = _as_tuple(body), _as_tuple(other)
    return node
