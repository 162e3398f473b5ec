"""What a turn used of its provider: tokens and money."""

from dataclasses import dataclass, fields, replace
from typing import Any


@dataclass(frozen=True)
class Usage:
    """Counts as the agent reported them. One that it did not report is 0."""

    input_tokens: int = 0
    output_tokens: int = 0
    thought_tokens: int = 0
    cached_read_tokens: int = 0
    cached_write_tokens: int = 0
    total_tokens: int = 0
    cost: float = 0
    currency: str = ""

    def __add__(self, other: "Usage") -> "Usage":
        counts = {name: getattr(self, name) + getattr(other, name) for name in TOKEN_FIELDS}
        return Usage(**counts, cost=round(self.cost + other.cost, 8), currency=other.currency or self.currency)

    def tokens_since(self, earlier: "Usage") -> "Usage":
        """The tokens of this running total that `earlier` does not hold."""
        counts: dict[str, Any] = {name: max(getattr(self, name) - getattr(earlier, name), 0) for name in TOKEN_FIELDS}
        return replace(self, **counts)

    @property
    def has_tokens(self) -> bool:
        return any(getattr(self, name) for name in TOKEN_FIELDS)

    @property
    def tokens(self) -> int:
        """One figure for all the tokens, also where the agent gives no total."""
        return self.total_tokens or self.input_tokens + self.output_tokens

    def reported(self) -> dict[str, float | str]:
        """Only the fields that have a value."""
        return {name: value for name, value in vars(self).items() if value}


TOKEN_FIELDS = [field.name for field in fields(Usage) if field.name.endswith("_tokens")]
