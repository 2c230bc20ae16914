//! Other tools' result files and files of rows: units, text values and stray cells.
