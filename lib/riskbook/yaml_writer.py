"""Format values as YAML that `yaml_text` reads back unchanged."""

from typing import Any

import yaml


class _TextDumper(yaml.SafeDumper):
    """A dumper that quotes null but not numbers or booleans, because scalars are read back as strings."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first_character, resolvers in yaml.SafeDumper.yaml_implicit_resolvers.items()
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True


def format_yaml(value: Any) -> str:
    """Return `value`, a string or nested lists and mappings of strings, as one line of flow-style YAML."""
    sequence = yaml.dump(
        [value], Dumper=_TextDumper, default_flow_style=True, allow_unicode=True, sort_keys=False, width=10**9
    )
    return sequence.strip()[1:-1]
