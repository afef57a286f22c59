"""Tells why each step of a GPU training job takes as long as it does.

In a notebook, `analyze` and `compare` judge recordings. In a job, `step` and `range` mark its parts, and
`latest` says how it is doing. `stepscope.huggingface` and `stepscope.lightning` hold callbacks that do both.
"""

from stepscope._command import Error
from stepscope._marks import latest, scalars, step
from stepscope._marks import range as range  # Not in __all__, where it would hide the built-in.
from stepscope._reports import Analysis, Comparison, analyze, compare

__all__ = ["Analysis", "Comparison", "Error", "analyze", "compare", "latest", "scalars", "step"]
