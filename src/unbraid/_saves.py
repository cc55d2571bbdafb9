"""What every saved format starts with: JSON that names its kind and its version."""

import json
from typing import Any

from unbraid._errors import UsageError


def read_save(text: str | bytes, kind: str, newest: int) -> dict[str, Any]:
    """The data of a saved "chat" or "index". Refuses another kind, and a later version."""
    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"The saved {kind} is not valid JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != f"unbraid-{kind}":
        raise UsageError(f'This is not a saved {kind}: it lacks "format": "unbraid-{kind}".')
    version = data.get("version")
    if type(version) is not int:
        raise UsageError(f"The saved {kind} is damaged: version is missing or of the wrong type.")
    if version > newest:
        raise UsageError(
            f"The saved {kind} has version {version}, which is newer than this unbraid reads "
            f"({newest}). Upgrade unbraid."
        )
    return data
