//! What a rule grants, and whether that covers a request.

use std::fmt;

use super::{Request, ResourceRequest};

/// Subresources that open a way into a pod or a node. A WebSocket request for one is a `get`.
pub const CONNECTIONS: [&str; 4] = ["exec", "attach", "portforward", "proxy"];

/// The requests that a clause allows.
#[derive(Debug)]
pub enum Grant {
    /// Format 1, `resource`.
    Resource(Box<ResourceGrant>),
    /// Format 2, `resource_permissions`.
    Permissions(Box<[Permission]>),
    /// `nonresource` of format 1 and `nonresource_permissions` of format 2.
    Paths(Box<[PathGrant]>),
}

impl Grant {
    /// Whether the request is one of them.
    pub fn covers(&self, request: &Request) -> bool {
        match (self, request) {
            (Self::Resource(grant), Request::Resource(request)) => grant.gap(request).is_none(),
            (Self::Permissions(permissions), Request::Resource(request)) => {
                permissions.iter().any(|permission| permission.gap(request).is_none())
            }
            (Self::Paths(grants), Request::Path { verb, path }) => {
                grants.iter().any(|grant| grant.gap(verb, path).is_none())
            }
            _ => false,
        }
    }

    /// Where the entry that comes closest to the request falls short of it.
    pub fn closest_gap(&self, request: &Request) -> Option<Gap> {
        match (self, request) {
            (Self::Resource(grant), Request::Resource(request)) => grant.gap(request),
            (Self::Permissions(permissions), Request::Resource(request)) => {
                permissions.iter().filter_map(|permission| permission.gap(request)).max()
            }
            (Self::Paths(grants), Request::Path { verb, path }) => {
                grants.iter().filter_map(|grant| grant.gap(verb, path)).max()
            }
            _ => None,
        }
    }
}

/// The part of a request that a grant does not reach, from the widest miss to the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    Path,
    Resource,
    Group,
    Namespace,
    Verb,
    /// One of [`CONNECTIONS`] needs `create`, unless a rule of format 1 names it.
    Create,
}

fn first_gap<const N: usize>(checks: [(bool, Gap); N]) -> Option<Gap> {
    checks.into_iter().find_map(|(reached, gap)| (!reached).then_some(gap))
}

/// Verbs on resources, in an API group and a namespace.
#[derive(Debug)]
pub struct ResourceGrant {
    pub verbs: Selector,
    pub group: Selector,
    pub namespace: Selector,
    /// `*`, `pods`, `pods/*` or `pods/exec`.
    pub resources: NameSet,
}

impl ResourceGrant {
    fn gap(&self, request: &ResourceRequest) -> Option<Gap> {
        let may_connect = !CONNECTIONS.contains(&request.subresource)
            || self.verbs.selects("create")
            || (self.resources.iter())
                .any(|it| it.split_once('/') == Some((request.resource, request.subresource)));
        first_gap([
            (self.reaches_resource(request), Gap::Resource),
            (self.group.selects(request.group), Gap::Group),
            (self.namespace.selects(request.namespace), Gap::Namespace),
            (self.verbs.selects(request.verb), Gap::Verb),
            (may_connect, Gap::Create),
        ])
    }

    fn reaches_resource(&self, request: &ResourceRequest) -> bool {
        self.resources.iter().any(|listed| {
            let rest = listed.strip_prefix(request.resource);
            listed == "*"
                || match request.subresource {
                    "" => rest == Some(""),
                    wanted => rest
                        .and_then(|rest| rest.strip_prefix('/'))
                        .is_some_and(|subresource| subresource == "*" || subresource == wanted),
                }
        })
    }
}

/// One `NAMESPACES/RESOURCES` key with its verbs. It covers all API groups and subresources.
#[derive(Debug)]
pub struct Permission {
    pub namespaces: Selector,
    pub resources: Selector,
    pub verbs: Selector,
}

impl Permission {
    fn gap(&self, request: &ResourceRequest) -> Option<Gap> {
        // A request with no namespace spans them all, those that `!` excludes too.
        let namespace = match request.namespace {
            "" => self.namespaces == Selector::Any,
            namespace => self.namespaces.selects(namespace),
        };
        // Only an access review can leave the resource out; k8s-keystone-auth lets it pass.
        let resource = request.resource.is_empty() || self.resources.selects(request.resource);
        let verb = match CONNECTIONS.contains(&request.subresource) {
            true => (self.verbs.selects("create"), Gap::Create),
            false => (self.verbs.selects(request.verb), Gap::Verb),
        };
        first_gap([(resource, Gap::Resource), (namespace, Gap::Namespace), verb])
    }
}

/// Verbs on one path, or on all paths that start with it.
#[derive(Debug)]
pub struct PathGrant {
    pub path: Box<str>,
    pub is_prefix: bool,
    pub verbs: Selector,
}

impl PathGrant {
    fn gap(&self, verb: &str, path: &str) -> Option<Gap> {
        let reached =
            path.strip_prefix(&*self.path).is_some_and(|rest| self.is_prefix || rest.is_empty());
        first_gap([(reached, Gap::Path), (self.verbs.selects(verb), Gap::Verb)])
    }
}

/// A sorted set. Most hold a name or two, so a slice is smaller and faster than a hash table.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NameSet(Box<[Box<str>]>);

impl NameSet {
    pub fn contains(&self, name: &str) -> bool {
        self.0.binary_search_by(|own| (**own).cmp(name)).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|name| &**name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<S: Into<Box<str>>> FromIterator<S> for NameSet {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut names: Vec<Box<str>> = names.into_iter().map(Into::into).collect();
        names.sort_unstable();
        names.dedup();
        Self(names.into())
    }
}

impl fmt::Display for NameSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN: usize = 5;
        for (position, name) in self.iter().take(MAX_SHOWN).enumerate() {
            let separator = if position == 0 { "" } else { " or " };
            write!(f, "{separator}{name:?}")?;
        }
        match self.0.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            more => write!(f, " or {more} more"),
        }
    }
}

/// The verbs, namespaces, API groups or resources that a grant reaches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Selector {
    Any,
    Only(NameSet),
    Except(NameSet),
}

impl Selector {
    /// The listed names, or all names if `*` is among them.
    pub fn only(names: NameSet) -> Self {
        if names.contains("*") { Self::Any } else { Self::Only(names) }
    }

    /// All but the listed names, or none if `*` is among them.
    pub fn except(names: NameSet) -> Self {
        if names.contains("*") { Self::Only(NameSet::default()) } else { Self::Except(names) }
    }

    /// Whether `name` is reached.
    pub fn selects(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Only(names) => names.contains(name),
            Self::Except(names) => !names.contains(name),
        }
    }

    /// Whether no name is reached.
    pub fn selects_nothing(&self) -> bool {
        matches!(self, Self::Only(names) if names.is_empty())
    }
}
