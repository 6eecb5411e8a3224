"""Prints the public names of a source tree, with each callable's arguments, one a line.

The fields of a dataclass or named tuple are given as its constructor's arguments, and the members
of an enum with their values.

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
                yield from _generated(statement, f"{prefix}{name}.")
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                names = (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
                yield from (prefix + name for name in names if _is_public(name))


def _generated(definition, prefix):
    """Yields the constructor of a dataclass or named tuple, or the values of an enum."""
    heading = " ".join(map(ast.unparse, definition.decorator_list + definition.bases))
    if "Enum" in heading:
        for member in definition.body:
            if isinstance(member, ast.Assign) and isinstance(member.value, ast.Constant):
                yield f"{prefix}{ast.unparse(member.targets[0])} == {member.value.value}"
    elif "NamedTuple" in heading or ("dataclass" in heading and not definition.bases):
        fields = [field for field in definition.body if isinstance(field, ast.AnnAssign)]
        words = " ".join(filter(None, map(_as_argument, fields)))
        yield f"{prefix}{'__new__' if definition.bases else '__init__'}({words})"


def _as_argument(field):
    value = ast.unparse(field.value) if field.value else ""
    if "init=False" in value or "ClassVar" in ast.unparse(field.annotation):
        return ""
    has_default = "default" in value if value.startswith("field(") else bool(value)
    return field.target.id + "=" * has_default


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
