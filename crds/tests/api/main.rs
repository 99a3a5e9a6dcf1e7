//! The API as its users meet it: specs go in as YAML, and verdicts come out as text.

mod crd;
