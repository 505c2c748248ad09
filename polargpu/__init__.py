"""Political polarization in social media data, on CUDA or the CPU."""

import lazy_loader

__version__ = "0.3.0"

# The public names are in __init__.pyi. Each loads on first use, so that `polargpu --help` needs no numerical library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
