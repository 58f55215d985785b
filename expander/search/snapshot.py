"""Open a model with its rules and settings, for the proxy, the console, `suggest` and the Python API."""

from dataclasses import dataclass
from typing import Self

from expander.expand.planner import Planner
from expander.model.schema import Model
from expander.model.store import Shelf, State
from expander.rules.matching import Rules


@dataclass(frozen=True)
class ModelSnapshot:
    """One model version, with the rules and settings of its index at the time it was opened."""

    model_store: Shelf
    state: State
    planner: Planner
    # The change token of the rules file, or None if the rules did not come from that file.
    rules_change_token: object

    @classmethod
    def open(
        cls,
        model_store: Shelf,
        model: Model | None = None,
        *,
        rules: Rules | None = None,
        previous: ModelSnapshot | None = None,
    ) -> Self:
        """Open `model`, by default the current version, with `rules`, by default the rules file.

        The parsed rules of `previous` are reused if neither the model version nor the file has changed.
        """
        state = model_store.read_state()
        model = model or model_store.load_model()
        change_token = None if rules else model_store.get_rules_change_token()
        if (
            not rules
            and previous
            and (previous.planner.model.version, previous.rules_change_token) == (model.version, change_token)
        ):
            rules = previous.planner.rules
        return cls(model_store, state, Planner.open(model_store, model, rules), change_token)
