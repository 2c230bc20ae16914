//! The Python package and the Python backend.
