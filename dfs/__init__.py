"""Feature selection for tables too wide or too large for the usual tools."""

import lazy_loader

__version__ = "0.2.4"

# The stub lists what is public. Each name is imported on first use: scikit-learn and Dask take seconds to load, and
# workers and `dfs --help` need neither.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
