//! The GitHub action, against a local mock of the API.
