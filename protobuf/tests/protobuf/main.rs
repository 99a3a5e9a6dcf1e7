//! The reader on bytes, and the schemas against the records. The end-to-end tests hold both against
//! a real API server.

mod reading;
mod records;
