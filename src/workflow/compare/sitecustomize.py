"""Points a Python that runner starts in a checkout at that checkout's files, in place of the working tree's.

Python imports this module at startup, after it has read the `.pth` files of editable installs. The file `folders`
beside it names the working tree, the folder of all checkouts, and the tree to use. The working tree gets this module
too, because a checkout's build may have pointed an editable install at that checkout.
"""

import os
import sys


def redirect(here: str) -> None:
    with open(os.path.join(here, "folders"), "rb") as file:
        working, checkouts, copy = map(os.fsdecode, file.read().split(b"\0"))

    def moved(path: str) -> str:
        real = os.path.realpath(path) + "/"
        if real.startswith(checkouts + "/"):
            inner = real[len(checkouts) :].split("/", 3)[-1]
        elif real.startswith(working + "/"):
            inner = real[len(working) + 1 :]
        else:
            return path
        target = os.path.realpath(os.path.join(copy, inner))
        # A finder names a module of one file without its extension.
        exists = os.path.exists(target) or os.path.exists(target + ".py")
        return target if exists and (target + "/").startswith(copy + "/") else path

    sys.path[:] = [moved(path) if os.path.isabs(path) else path for path in sys.path if path != here]
    # For a flat layout, setuptools installs a finder that maps each package to its folder.
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            packages = getattr(module, "MAPPING", {})
            packages.update({package: moved(path) for package, path in packages.items()})
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)


def import_hidden_module() -> None:
    """Imports the installation's own `sitecustomize`, if it has one."""
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


redirect(os.path.dirname(__file__))
import_hidden_module()
