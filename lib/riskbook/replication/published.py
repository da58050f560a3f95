"""The results that the two studies published, read from data/published.yaml."""

from typing import Any

import yaml

from riskbook.resources import get_resource_directory

PUBLISHED: dict[str, Any] = yaml.safe_load((get_resource_directory("data") / "published.yaml").read_bytes())
