//! Servers that run beside a command.
