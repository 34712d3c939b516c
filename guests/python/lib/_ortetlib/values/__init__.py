"""Values as a plain form and its types, which guests/abi.h defines.

The Python guest and the host's Python package share these files, so they keep to Python 3.10.
Nothing here imports numpy or pandas until a value that needs one arrives.
"""

from .arrays import Rows
from .walk import Exact, Joiner, Splitter, TooCostly

__all__ = ["Exact", "Joiner", "Rows", "Splitter", "TooCostly"]
