"""The base of every part of the project file."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from loopledger.schemas.errors import did_you_mean


class Section(BaseModel):
    """Refuses an unknown key, and names the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if data is None:  # a heading whose entries are all commented out
            return {}
        if isinstance(data, dict):
            valid = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in valid:
                    raise ValueError(f"unknown key {key!r}; {did_you_mean(str(key).lower(), valid)}")
        return data
