//! The engine as another crate sees it, driven by one simulated cluster. No test sleeps.

mod advice;
mod extenders;
mod gangs;
mod placement;
#[allow(dead_code, unused_imports, reason = "no single test needs every builder")]
mod support;
mod volumes;
