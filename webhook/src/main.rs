use std::process::ExitCode;

fn main() -> ExitCode {
    keystone_webhook::run(std::env::args_os().collect())
}
