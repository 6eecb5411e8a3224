"""Prints the public names of a source tree, with each callable's arguments, one a line.

At a release: python -m tests.compat.record > tests/compat/released.txt
"""

import ast
import sys
from pathlib import Path

PACKAGES = ("layers/core/dunnage", "cli/dunnage_cli", "sandbox/dunnage_sandbox")


def public_names(root):
    for package in (root / folder for folder in PACKAGES):
        for file in sorted(package.rglob("*.py")):
            parts = file.relative_to(package.parent).with_suffix("").parts
            if "compat" not in parts and parts[-1] != "__main__":
                module = ".".join(parts).removesuffix(".__init__")
                yield f"{module}:"
                yield from _defined(ast.parse(file.read_text()).body, f"{module}:")


def _defined(statements, prefix):
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) if _is_public(name) or name == "__init__":
                is_property = any("property" in ast.unparse(d) for d in statement.decorator_list)
                yield prefix + name + ("" if is_property else _arguments(statement.args))
                if name == "__init__":
                    yield from _attributes(statement, prefix)
            case ast.ClassDef(name=name) if _is_public(name):
                yield prefix + name
                yield from _defined(statement.body, f"{prefix}{name}.")
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                names = (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
                yield from (prefix + name for name in names if _is_public(name))


def _attributes(constructor, prefix):
    stored = {
        node.attr: None
        for node in ast.walk(constructor)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }
    return [prefix + name for name in stored if _is_public(name)]


def _arguments(arguments):
    """Those with a default end in `=`, and a `*` comes before those that must be named."""
    positional = [argument.arg for argument in arguments.posonlyargs + arguments.args]
    required = len(positional) - len(arguments.defaults)
    words = [name + "=" * (place >= required) for place, name in enumerate(positional)]
    named = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    keywords = [argument.arg + "=" * (default is not None) for argument, default in named]
    words += ["*", *keywords] if keywords else []
    return f"({' '.join(word for word in words if word not in ('self', 'cls'))})"


def _is_public(name):
    return not name.startswith("_")


if __name__ == "__main__":
    print(*public_names(Path(sys.argv[1] if sys.argv[1:] else ".")), sep="\n")
