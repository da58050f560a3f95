"""Read YAML with every scalar as its literal string, without implicit type conversion."""

from pathlib import Path
from typing import Any, NoReturn

import yaml

from riskbook.errors import UserError

MAX_YAML_LENGTH = 1_000_000
_SYNTAX_FIX = (
    "Indent with spaces, put a space after each colon, close every bracket, and put quotes around a value "
    'that holds punctuation, as in event: ">30".'
)


def read_yaml_mapping(path: Path, typed_key: str) -> dict[str, Any] | None:
    """Return the top-level mapping, or None if the file is too large or its root is not a mapping.

    Scalars are strings, except under the key `typed_key`, where YAML's implicit types apply.
    """
    if path.stat().st_size > MAX_YAML_LENGTH:
        return None
    try:
        root = yaml.compose(path.read_text(encoding="utf-8-sig"), yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            return None
        _validate_node(root, {})
        mapping = yaml.BaseLoader("").construct_document(root)
        for name, node in root.value:
            if node.tag.endswith(":null"):
                del mapping[name.value]
            elif name.value == typed_key:
                mapping[typed_key] = yaml.SafeLoader("").construct_document(node)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark or error.problem_mark
        fix = "" if isinstance(error, yaml.constructor.ConstructorError) else _SYNTAX_FIX
        raise UserError(f"{path.name}, line {mark.line + 1 if mark else 1}: {error.problem}.", fix) from None
    except UnicodeDecodeError, yaml.reader.ReaderError:
        raise UserError(f"{path.name} is not UTF-8 text.", "Save it again as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {path.name}: {error}") from None
    return mapping


def find_key_line(path: Path, keys: list[str]) -> int:
    """Return the 1-based line number of the deepest of the nested `keys` that exists in the valid YAML file `path`."""
    node, line = yaml.compose(path.read_text(encoding="utf-8-sig"), yaml.SafeLoader), 0
    for key in keys:
        for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if name.value == key:
                node, line = value, name.start_mark.line
    return line + 1


def _validate_node(node: yaml.Node, sizes: dict[int, int]) -> int:
    """Return the length of `node` with aliases expanded. Raise for constructs that YAML would silently misread."""

    def raise_error(problem: str, error_node: yaml.Node) -> NoReturn:
        raise yaml.constructor.ConstructorError(problem=problem, problem_mark=error_node.start_mark)

    if id(node) in sizes:
        return sizes[id(node)]
    sizes[id(node)] = MAX_YAML_LENGTH  # sentinel, so that a recursive alias exceeds the limit
    if node.tag.startswith("!"):
        raise_error("a value that starts with ! needs quotes", node)
    if isinstance(node, yaml.MappingNode):
        names = set()
        for name, _ in node.value:
            if not isinstance(name, yaml.ScalarNode) or not name.value:
                raise_error('a name or value such as ? or [x] needs quotes, as in "?"', name)
            if name.value in names:
                raise_error(f"'{name.value}' is given twice. Keep one, with all its values", name)
            names.add(name.value)
        size = sum(_validate_node(part, sizes) for pair in node.value for part in pair)
    elif isinstance(node, yaml.SequenceNode):
        size = sum(_validate_node(item, sizes) for item in node.value)
    else:
        size = len(node.value)
    sizes[id(node)] = size + 1
    if size >= MAX_YAML_LENGTH:
        raise_error(
            f"with its aliases (*name) expanded, the file is over the limit of {MAX_YAML_LENGTH // 10**6} MB", node
        )
    return size + 1
