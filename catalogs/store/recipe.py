"""What an output was made with, and telling the user's change of it from an upgrade of ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from catalogs.store.disclosure import model_label
from catalogs.store.ledger import digest_of


@dataclass(frozen=True)
class Choices:
    """All that decides what a clip becomes. The `recipe` of run.json holds the last run's."""

    settings: dict[str, Any]  # By dotted name.
    given: list[str]  # The settings that do not have their default.
    model: str
    weights: str  # Their digest.
    is_shipped: bool  # If so, a release may bring other weights under the same name.

    def changes_since(self, recipe: Mapping[str, Any]) -> list[str]:
        """What the user has changed. A new setting, default or shipped model is not among it."""
        old, changes = recipe["settings"], []
        is_upgrade = self.is_shipped and recipe["model"] == self.model
        if recipe["weights"] != self.weights and not is_upgrade:
            changes.append(
                f"the model's weights were {recipe['model']} ({recipe['weights'][:8]}) "
                f"and are now {self.model} ({self.weights[:8]})"
            )
        for name, value in self.settings.items():
            is_chosen = name in self.given or name in recipe["given"]
            if is_chosen and (name not in old or old[name] != value):
                changes.append(f"{name} was {old.get(name, 'not set')} and is now {value}")
        return changes

    def beginning(self, round_: int) -> dict[str, Any]:
        """A recipe under which every clip is cleaned."""
        recipe = vars(self) | {"round": round_}
        first_model = model_label(self.model, self.weights)
        return recipe | {"digest": digest_of([ascii(recipe)]), "first_model": first_model}

    def continuing(self, recipe: Mapping[str, Any]) -> dict[str, Any]:
        """The recipe with these choices, under which the rows that it has made stay."""
        return {**recipe, **vars(self)}
