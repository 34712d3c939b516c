"""Imports the science stack into the golden image, where it costs a sandbox nothing."""

from importlib import import_module

import _ortet_plots
import _ortet_random

_ortet_plots.install()

# The libraries, and what they import on first use in the commonest calls.
for _name in (
    "numpy.fft",
    "numpy.linalg",
    "numpy.ma",
    "numpy.polynomial",
    "numpy.rec",
    "numpy.strings",
    "pandas",
    "pandas.core.methods.to_dict",
    "pandas.core.reshape.reshape",
    "pandas.io.formats.csvs",
    "pandas.io.formats.html",
    "pandas.io.formats.string",
    "pandas.plotting._matplotlib",
    "matplotlib.pyplot",
    "matplotlib.backends.backend_agg",
):
    import_module(_name)

import_module("PIL.Image").preinit()

_ortet_random.install()

# The runtime calls this in each new sandbox and fork.
reseed = _ortet_random.reseed
reseed()
