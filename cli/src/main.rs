fn main() -> std::process::ExitCode {
    kubectl_keystone::main()
}
