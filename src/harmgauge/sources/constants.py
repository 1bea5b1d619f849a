"""Read constants out of downloaded Python, which is parsed and never run."""

import ast
import json
import warnings
from typing import Any


def constant(source: bytes | str, name: str) -> Any:
    """The literal that is assigned to `name`, which may be `Class.name`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # upstream's invalid escapes are not the user's concern
        tree: ast.AST = ast.parse(source)
    owner, _, name = name.rpartition(".")
    if owner:
        classes = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        tree = classes[owner]
    for node in ast.walk(tree):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
                if target == name and value is not None:
                    return ast.literal_eval(value)
    raise LookupError(name)


def notebook_constant(notebook: bytes, name: str) -> Any:
    """The same, from the first code cell that names it."""
    for cell in json.loads(notebook)["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and name in source:
            # A cell may open with `!pip` or `%load_ext`, which are not Python.
            return constant(source[source.rfind("\n", 0, source.index(name)) + 1 :], name)
    raise LookupError(name)
