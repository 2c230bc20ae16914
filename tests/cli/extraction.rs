//! Reading metrics from what programs print: units, exact integers, text and JSON.
