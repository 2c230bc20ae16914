//! FFTs of lengths with large prime factors.
