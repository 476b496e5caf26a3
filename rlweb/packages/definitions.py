"""What a Python file defines at its top level. It is parsed, and never imported."""

import ast
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence

from trainer.algorithms import OFFERED
from trainer.spec.validation.packages import SourceFile

MAX_BYTES = 1024 * 1024

_ROLES = {
    "wrapper": r"wrap",
    "catalog": r"catalog",
    "multi-module": r"multi_?rl_?module",
    "env runner": r"env_?runner",
    "module": r"rl_?module",
    "callback": r"callback|(^|\.)on_\w+$",
    "connector": r"connector",
    "learner": r"learner",
    "env": r"env",
    "algorithm": rf"^(algorithm|{'|'.join(OFFERED)})$",
}
"""For each role, the pattern in the name of a class's base, or of a function, that suggests it."""
_PARAMETERS = {
    "wrapper": r"env$",
    "mapping function": r"(agent\w*|aid) ep\w*",
    "evaluation function": r"algo\w* \w*(runner|worker)",
}
"""For each role of a function, the pattern of its first parameters."""


def parse(path: str, source: bytes) -> SourceFile:
    if len(source) > MAX_BYTES:
        return SourceFile(path, {}, {}, "It is larger than 1 MB, too large to look for names in.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        return _bindings_in(path, tree)
    except SyntaxError as error:
        line = f" in line {error.lineno}" if error.lineno else ""
        text = f": {error.text.strip()[:120]}" if error.text and error.text.strip() else "."
        return SourceFile(path, {}, {}, f"A syntax error{line}, {error.msg}{text}")
    except (ValueError, RecursionError, MemoryError) as error:
        return SourceFile(path, {}, {}, f"Python cannot parse it: {error or 'it is too deep'}.")


def _bindings_in(path: str, tree: ast.Module) -> SourceFile:
    """Returns the names that a file defines and imports.

    Of two bindings of a name, the later one counts.
    """
    defined: dict[str, str] = {}
    imported: dict[str, str] = {}
    for statement in _top_level(tree.body):
        for name, role, origin in _bound_by(statement, defined, imported):
            defined.pop(name, None)
            imported.pop(name, None)
            if origin:
                imported[name] = origin
            elif role is not None:
                defined[name] = role
    return SourceFile(path, defined, imported, imports=_imports_in(tree, imported))


def _imports_in(tree: ast.Module, imported: Mapping[str, str]) -> dict[str, str]:
    """Returns the full name of all that a file imports. A class that it extends gets no role."""
    names, bases = [], set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [origin for _, _, origin in _bound_by(node, {}, {})]
        elif isinstance(node, ast.ClassDef):
            bases |= {imported.get(base.id) for base in node.bases if isinstance(base, ast.Name)}
    # An assignment such as `Env = lib.Env` is as good as an import. `import a.b` also binds `a`.
    names += [origin for origin in imported.values() if "." in origin]
    return {
        name: _role_of(name) if name.rpartition(".")[2][:1].isupper() and name not in bases else ""
        for name in names
    }


def _top_level(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If):
            is_script = re.search("__name__ == |== __name__", ast.unparse(statement.test))
            yield from _top_level([*([] if is_script else statement.body), *statement.orelse])
        elif isinstance(statement, ast.Try):
            fallbacks = [inner for handler in statement.handlers for inner in handler.body]
            yield from _top_level([*fallbacks, *statement.body, *statement.orelse])
        else:
            yield statement


def _bound_by(
    statement: ast.stmt, defined: Mapping[str, str], imported: Mapping[str, str]
) -> list[tuple[str, str | None, str]]:
    """Returns each name that is bound, with its role if defined or its origin if imported."""

    def full(node: ast.expr) -> str:
        head, dot, rest = ast.unparse(node).partition("[")[0].partition(".")
        return imported.get(head, head) + dot + rest

    match statement:
        case ast.ClassDef(name=name, bases=bases, body=body):
            roles = [defined.get(full(base)) or _role_of(full(base)) for base in bases]
            methods = {method.name for method in body if isinstance(method, ast.FunctionDef)}
            role_by_methods = "env" if {"reset", "step"} <= methods else ""
            return [(name, next(filter(None, roles), role_by_methods), "")]
        case ast.FunctionDef(name=name, args=arguments):
            parameters = " ".join(argument.arg for argument in arguments.args)
            roles = [role for role, usual in _PARAMETERS.items() if re.match(usual, parameters)]
            return [(name, roles[0] if roles else _role_of(name), "")]
        case ast.Import(names=names):
            bound: list[tuple[str, str | None, str]] = []
            for alias in names:
                top = alias.name.partition(".")[0]
                bound.append((alias.asname, None, alias.name) if alias.asname else (top, None, top))
            return bound
        case ast.ImportFrom(module=module, names=names, level=level):
            source = "." * level + (f"{module}." if module else "")
            return [(alias.asname or alias.name, None, source + alias.name) for alias in names]
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            if isinstance(value, ast.Call | ast.Lambda):  # Such as PettingZoo's `parallel_env`.
                return [(name, _role_of(name), "")]
            if isinstance(value, ast.Name | ast.Attribute):
                is_foreign = ast.unparse(value).partition(".")[0] in imported
                origin = full(value) if is_foreign else ""
                return [(name, defined.get(ast.unparse(value)), origin)]
            return [(name, None, "")]
    return []


def _role_of(name: str) -> str:
    for text in (name.rpartition(".")[2], name):
        for role, pattern in _ROLES.items():
            if re.search(pattern, text, re.IGNORECASE):
                return role
    return ""
