#!python
"""Hands over to the `rabbet` command inside the package, without the cost of importing that."""

import os
import signal
import sys
from importlib.machinery import PathFinder

package = PathFinder.find_spec("rabbet")
if not package or not package.origin:
    sys.exit("rabbet: the Python package that holds this command is not installed")

# Python ignores these signals, and a new program would inherit that.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
os.execv(os.path.join(os.path.dirname(package.origin), "rabbet"), sys.argv)
