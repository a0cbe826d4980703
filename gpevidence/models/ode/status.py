"""How an integration ends, and the rule for its error that both integrators keep."""

SOLVED, BLOWN_UP, STALLED, STIFF, RAISED = range(5)

# Errors are relative to each state's own size, until it falls below this share of its largest.
FLOOR = 1e-9
