//! Has the linker lay out a release build so that the operator keeps little of it in memory.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let setting = |name| env::var(name).unwrap_or_default();
    if setting("PROFILE") != "release" || !setting("TARGET").ends_with("-linux-gnu") {
        return;
    }
    // At a fixed address, as kube-scheduler is, the loader need not read and rewrite 4 MB of tables.
    println!("cargo::rustc-link-arg-bins=-no-pie");

    // GNU ld takes many minutes over the script, and mold cannot read it.
    let flags = setting("CARGO_ENCODED_RUSTFLAGS");
    let is_rusts_choice = setting("RUSTC_LINKER").is_empty()
        && !["linker", "fuse-ld", "ld-path"].into_iter().any(|word| flags.contains(word));
    if flags.contains("fuse-ld=lld") || is_rusts_choice && setting("TARGET").starts_with("x86_64") {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
