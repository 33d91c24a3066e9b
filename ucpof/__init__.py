"""Sort texts into your own labels with a language model and a few examples.

`__init__.pyi` lists the public API. Every module is private, and loads on first use.
"""

import logging

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

logging.getLogger(__name__).addHandler(logging.NullHandler())
