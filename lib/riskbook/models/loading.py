"""Reading a stored model's files."""

import json
from pathlib import Path

from pydantic import ValidationError

from riskbook.errors import UserError
from riskbook.models.stored_model import FORMAT, ModelMetadata, StoredModel, read_verified_file


def load_model(directory: Path, name: str) -> StoredModel:
    """Read `name`.json and its arrays from `directory`. A model that is stored as training rows is migrated first."""
    path = directory / f"{name}.json"
    try:
        fields = json.loads(path.read_bytes()) | {"name": name}
        if fields["format"] > FORMAT:
            raise UserError(
                f"{path} has format {fields['format']}, and this riskbook reads {FORMAT}.", "Upgrade riskbook."
            )
        if fields["format"] == 1 or (fields["format"] == 2 and fields.get("holds_rows")):
            from riskbook.models.migration import migrate_model

            return migrate_model(directory, fields)
        metadata = ModelMetadata(**fields | {"format": FORMAT})
    except (ValueError, KeyError, TypeError) as error:
        location = error.errors()[0]["loc"] if isinstance(error, ValidationError) else ()
        suffix = f" at '{location[0]}'" if location else ""
        raise UserError(f"{path} is damaged{suffix}.", "Restore it, or make the model again with --force.") from None
    content = b"" if metadata.equation else read_verified_file(directory / metadata.arrays_file, metadata.arrays_hash)
    return StoredModel(metadata, content)
