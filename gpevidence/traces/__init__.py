"""Evidences and Bayes factors from the output of BEAST and MrBayes."""

from gpevidence.traces.comparison import TraceComparison, compare_traces
from gpevidence.traces.runs import TraceRun

__all__ = ["TraceComparison", "TraceRun", "compare_traces"]
