"""Parameters, their priors, and their packing into one vector."""

from gpevidence.parameters.guide import Guide
from gpevidence.parameters.layout import Layout, Request, Slot, Values, numbered
from gpevidence.parameters.parameter import Parameter, Value, checked_value, given_value

__all__ = [
    "Guide",
    "Layout",
    "Parameter",
    "Request",
    "Slot",
    "Value",
    "Values",
    "checked_value",
    "given_value",
    "numbered",
]
