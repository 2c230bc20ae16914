//! How limits and fronts are shown and stored.
