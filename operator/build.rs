//! Has the linker lay out a release build so that the operator keeps little of it in memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let is = |name, value| env::var(name).is_ok_and(|it| it == value);
    // mold reads no such script.
    let uses_mold = ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_LINKER"]
        .into_iter()
        .any(|name| env::var(name).is_ok_and(|it| it.contains("mold")));
    let is_gnu_linux = is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu");
    if is("PROFILE", "release") && is_gnu_linux && !uses_mold {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
        // At a fixed address, as kube-scheduler is, the loader need not read and rewrite 4 MB of tables.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
