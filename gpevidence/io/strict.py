"""JSON that every reader takes."""

import json
from collections.abc import Mapping
from typing import Any


def strict_json(content: Mapping[str, Any]) -> str:
    """It has no NaN or infinity, so those are null. Arrays become lists."""
    loose = json.dumps(content, default=lambda array: array.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=2)
