//! The migrations are embedded, so a new one must rebuild the command.

fn main() {
    println!("cargo::rerun-if-changed=../service/migrations");
}
