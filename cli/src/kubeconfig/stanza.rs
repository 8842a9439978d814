//! A user's `exec` stanza: the program that kubectl runs for a token.

use super::Node;
use super::file::Entry;

/// The names of the program that we replace. The second is what Horizon calls it.
pub const COMPATIBLE_NAMES: [&str; 2] = ["client-keystone-auth", "kubectl-keystone-auth"];

/// The programs that we know a stanza to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    /// `kubectl-keystone`, or `kubectl keystone`.
    Ours,
    /// `client-keystone-auth`: the program that we replace, or a link to us.
    Compatible,
    Other,
}

/// Its arguments and variables may hold secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct Stanza {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub provides_cluster_info: bool,
}

impl Stanza {
    pub fn of(user: Entry<'_>) -> Option<Self> {
        let exec = user.get("exec")?;
        let items = |key| exec.get(key).map_or(&[][..], Node::items).iter();
        let text = |node: Option<&Node>| node.and_then(Node::text).unwrap_or_default().to_owned();
        Some(Self {
            command: exec.field("command")?.to_owned(),
            provides_cluster_info: exec
                .field("provideClusterInfo")
                .is_some_and(|it| it.eq_ignore_ascii_case("true")),
            args: items("args").map(|arg| text(Some(arg))).collect(),
            env: items("env").map(|v| (text(v.get("name")), text(v.get("value")))).collect(),
        })
    }

    /// The command without its folder or `.exe`, whichever system the kubeconfig was written on.
    pub fn program_name(&self) -> &str {
        let name = self.command.rsplit(['/', '\\']).next().unwrap_or_default();
        name.strip_suffix(".exe").or(name.strip_suffix(".EXE")).unwrap_or(name)
    }

    pub fn program(&self) -> Program {
        match self.program_name() {
            "kubectl-keystone" => Program::Ours,
            "kubectl" if self.args.first().is_some_and(|arg| arg == "keystone") => Program::Ours,
            name if COMPATIBLE_NAMES.contains(&name) => Program::Compatible,
            _ => Program::Other,
        }
    }

    /// Judged by the names of its flags and variables, so that it holds for any program.
    pub fn holds_secret(&self) -> bool {
        let flags = self.args.iter().filter(|arg| arg.starts_with('-'));
        let flags = flags.filter_map(|flag| flag.split('=').next());
        let variables = self.env.iter().map(|(name, _)| name.as_str());
        flags.chain(variables).any(|name| {
            let last_word = name.rsplit(['-', '_']).next().unwrap_or_default();
            ["password", "passcode", "secret", "token", "code"]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(last_word))
        })
    }

    /// The arguments that reach this plugin, or `None` if the stanza runs another program.
    pub fn plugin_args(&self) -> Option<&[String]> {
        match self.program() {
            Program::Other => None,
            Program::Ours if self.program_name() == "kubectl" => Some(&self.args[1..]),
            Program::Ours | Program::Compatible => Some(&self.args),
        }
    }
}
