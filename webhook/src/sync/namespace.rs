//! The name of a project's namespace.

const MAX_LENGTH: usize = 63;
const ID_LENGTH: usize = 32;
/// The dashes of a format that [`NamespaceFormat::fits`] expects a name to have lost at each end.
const MAX_TRIMMED: usize = 4;

/// Why a format cannot name namespaces. The message follows the name of the config's key.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("must hold %i, the project's id")]
    NoProjectId,
    #[error("takes letters, digits, '-', %i, %n and %d")]
    Character,
}

/// Text in which `%i`, `%n` and `%d` stand for project id, project name and user's domain id.
#[derive(Debug)]
pub struct NamespaceFormat(String);

impl Default for NamespaceFormat {
    fn default() -> Self {
        Self("%i".to_owned())
    }
}

impl NamespaceFormat {
    /// Checks that the format gives each project a valid name of its own.
    pub fn new(text: &str) -> Result<Self, FormatError> {
        // Anyone who can name a project could otherwise claim another's namespace, or kube-system.
        if !text.contains("%i") {
            return Err(FormatError::NoProjectId);
        }
        let format = Self(text.to_owned());
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !format.expand("i", "n", "d").chars().all(allowed) {
            return Err(FormatError::Character);
        }
        Ok(format)
    }

    /// A project's namespace. It is a valid name if the id has a letter or digit in it.
    pub fn name(&self, project_id: &str, project_name: &str, domain_id: &str) -> String {
        let name = dns_label(&self.expand(project_id, project_name, domain_id));
        if name.len() > MAX_LENGTH {
            return dns_label(project_id.get(..MAX_LENGTH).unwrap_or(project_id));
        }
        name
    }

    /// Whether the format gives this namespace to the project, for some domain. With no
    /// `project_name`, also for some name.
    pub fn fits(&self, namespace: &str, project_id: &str, project_name: Option<&str>) -> bool {
        let name = project_name.map_or("*".into(), dns_label);
        // What a name has lost at its ends may or may not be in the namespace.
        let is_trimmed = project_name.is_some_and(|it| it.chars().count() != name.len());
        let name = if is_trimmed { format!("*{name}*") } else { name };
        let pattern = self.expand(project_id, &name, "*");
        let pieces = pattern.split('*').map(|it| it.chars().map(plain).collect());
        let pieces: Vec<String> = pieces.collect();
        let dashes = || (0..=MAX_TRIMMED).map(|count| "-".repeat(count));
        namespace == dns_label(project_id)
            || dashes().any(|start| {
                dashes().any(|end| is_spanned_by(&format!("{start}{namespace}{end}"), &pieces))
            })
    }

    /// Whether a namespace that fits holds the name of its project.
    pub fn shows_name(&self, namespace: &str, project_id: &str) -> bool {
        self.0.contains("%n") && namespace != dns_label(project_id)
    }

    fn expand(&self, project_id: &str, project_name: &str, domain_id: &str) -> String {
        let mut pieces = self.0.split('%');
        let mut name = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            name.extend(match piece.split_at_checked(1) {
                Some(("i", rest)) => [project_id, rest],
                Some(("n", rest)) => [project_name, rest],
                Some(("d", rest)) => [domain_id, rest],
                _ => ["%", piece],
            });
        }
        name
    }
}

/// The project whose namespace this is, under any format, unless other hex digits adjoin its id.
/// Every name holds the id, and has no room for a second one.
pub fn project_id_in(namespace: &str) -> Option<&str> {
    let mut runs = namespace.split(|c: char| !c.is_ascii_hexdigit());
    runs.find(|run| run.len() == ID_LENGTH)
}

/// Whether `text` is `pieces` in their order, with anything between them.
fn is_spanned_by(text: &str, pieces: &[String]) -> bool {
    let [first, middle @ .., last] = pieces else {
        return pieces == [text];
    };
    let rest = text.strip_prefix(first).and_then(|rest| {
        (middle.iter()).try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
    });
    rest.is_some_and(|rest| rest.ends_with(last))
}

fn plain(c: char) -> char {
    if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' }
}

/// Leaves a valid name as it is, so that existing namespaces are found again.
fn dns_label(text: &str) -> String {
    text.chars().map(plain).collect::<String>().trim_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn names_are_pinned() {
        let format = NamespaceFormat::new("%n-%i").unwrap();
        for (project, start) in [
            ("demo", "demo-"),
            ("a--b", "a--b-"),
            ("My Project_2", "my-project-2-"),
            ("café %d", "caf---d-"),
            ("研究", ""),
            (&"x".repeat(30), &format!("{}-", "x".repeat(30))),
            (&"x".repeat(31), ""),
        ] {
            let name = format.name(ID, project, "default");
            assert_eq!(name, format!("{start}{ID}"));
            assert_eq!(project_id_in(&name), Some(ID));
        }
        assert_eq!(NamespaceFormat::new("K8s.%d.%i").unwrap().name("p", "n", "d"), "k8s-d-p");
    }

    #[test]
    fn rejects_a_format_that_is_no_name() {
        for format in ["%n", "%%i", "%i-%x", "%i %n", "%i%", "%i-%é"] {
            assert!(NamespaceFormat::new(format).is_err(), "{format}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_project_gets_a_valid_name_that_holds_its_id(
            format in "(%n|%d|[aZ0._-]){0,4}%i(%n|%d|[aZ0._-]){0,4}",
            project in ".{0,40}|f{32}",
            domain in "default|e{32}",
        ) {
            let format = NamespaceFormat::new(&format).unwrap();
            let name = format.name(ID, &project, &domain);
            prop_assert!(format.fits(&name, ID, None) && format.fits(&name, ID, Some(&project)));
            prop_assert!(project_id_in(&name).is_none_or(|id| id == ID));
            prop_assert!(name.contains(ID) && name.len() <= MAX_LENGTH);
            prop_assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')));
            prop_assert!(!name.starts_with('-') && !name.ends_with('-'));
        }
    }
}
