"""Score Ki-67 on stained tumour slides. The public names are listed in `__init__.pyi`."""

import lazy_loader

# Loaded on first use, so that `ki67qp --help` does not wait for the numerical libraries.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
