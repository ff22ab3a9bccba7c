"""The agents that users hold: fitting, the `predict` contract and saving."""
