//! Links the binary statically and at a fixed address on Linux. A hook is one short process for each call, and
//! loading libraries and applying relocations would be half of its time. This is done here, and not in Cargo's
//! configuration, because `cargo install` ignores that.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// What Rust's standard library links to. Each is given a stand-in that names the static libraries.
const SHARED: [&str; 7] = ["c", "dl", "gcc_s", "m", "pthread", "rt", "util"];
const STATIC: [&str; 8] = ["c", "dl", "gcc", "gcc_eh", "m", "pthread", "rt", "util"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=MENSHEN_LINK_DYNAMICALLY");
    println!("cargo::rerun-if-changed=hot-code.ld");
    let target = env::var("TARGET").unwrap_or_default();
    let is_native_glibc = target.ends_with("-linux-gnu") && env::var("HOST").is_ok_and(|host| host == target);
    let is_wanted = is_native_glibc && env::var_os("MENSHEN_LINK_DYNAMICALLY").is_none();
    let archives = is_wanted.then(|| STATIC.into_iter().map(archive).collect::<Option<Vec<_>>>()).flatten();
    let (Some(archives), Some(folder)) = (archives, env::var_os("OUT_DIR").map(PathBuf::from)) else {
        return Ok(());
    };
    for name in SHARED {
        fs::write(folder.join(format!("lib{name}.so")), format!("GROUP({})\n", archives.join(" ")))?;
    }
    for argument in [&format!("-L{}", folder.display()), "-static", "-no-pie"] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
    if links_with_rust_lld(&target) {
        println!("cargo::rustc-link-arg-bins=-T{}/hot-code.ld", env!("CARGO_MANIFEST_DIR"));
    }
    Ok(())
}

/// Other linkers reject `hot-code.ld`, or take minutes over its patterns.
fn links_with_rust_lld(target: &str) -> bool {
    let has_own_linker = env::var_os("RUSTC_LINKER").is_some()
        || env::var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link"));
    let is_shipped = || {
        let output = Command::new(env::var_os("RUSTC")?).args(["--print", "sysroot"]).output().ok()?;
        let sysroot = String::from_utf8(output.stdout).ok()?;
        Some(Path::new(sysroot.trim()).join(format!("lib/rustlib/{target}/bin/gcc-ld")).exists())
    };
    target == "x86_64-unknown-linux-gnu" && !has_own_linker && is_shipped() == Some(true)
}

/// Some distributions do not install the static libraries, and the binary is then linked as usual.
fn archive(name: &str) -> Option<String> {
    let output = Command::new("cc").arg(format!("-print-file-name=lib{name}.a")).output().ok()?;
    let path = String::from_utf8(output.stdout).ok()?;
    Path::new(path.trim()).is_absolute().then(|| format!("\"{}\"", path.trim()))
}
