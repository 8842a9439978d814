//! The resources that come with Kubernetes, and the other names under which kubectl knows them.

use std::sync::LazyLock;

/// Each API group with its resources in a namespace, and with those in none. Short names follow a
/// colon. A test compares this with a real API server.
const GROUPS: [(&str, &str, &str); 21] = [
    (
        "",
        "bindings configmaps:cm endpoints:ep events:ev limitranges:limits \
         persistentvolumeclaims:pvc pods:po podtemplates replicationcontrollers:rc \
         resourcequotas:quota secrets serviceaccounts:sa services:svc",
        "componentstatuses:cs namespaces:ns nodes:no persistentvolumes:pv groups users",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations \
         validatingadmissionpolicies validatingadmissionpolicybindings \
         validatingwebhookconfigurations",
    ),
    ("apiextensions.k8s.io", "", "customresourcedefinitions:crd:crds"),
    ("apiregistration.k8s.io", "", "apiservices"),
    (
        "apps",
        "controllerrevisions daemonsets:ds deployments:deploy replicasets:rs statefulsets:sts",
        "",
    ),
    ("authentication.k8s.io", "", "selfsubjectreviews tokenreviews uids userextras"),
    (
        "authorization.k8s.io",
        "localsubjectaccessreviews",
        "selfsubjectaccessreviews selfsubjectrulesreviews subjectaccessreviews",
    ),
    ("autoscaling", "horizontalpodautoscalers:hpa", ""),
    ("batch", "cronjobs:cj jobs", ""),
    ("certificates.k8s.io", "", "certificatesigningrequests:csr signers"),
    ("coordination.k8s.io", "leases", ""),
    ("discovery.k8s.io", "endpointslices", ""),
    ("events.k8s.io", "events:ev", ""),
    ("flowcontrol.apiserver.k8s.io", "", "flowschemas prioritylevelconfigurations"),
    (
        "networking.k8s.io",
        "ingresses:ing networkpolicies:netpol",
        "ingressclasses ipaddresses:ip servicecidrs",
    ),
    ("node.k8s.io", "", "runtimeclasses"),
    ("policy", "poddisruptionbudgets:pdb", ""),
    ("rbac.authorization.k8s.io", "rolebindings roles", "clusterrolebindings clusterroles"),
    ("resource.k8s.io", "resourceclaims resourceclaimtemplates", "deviceclasses resourceslices"),
    ("scheduling.k8s.io", "", "priorityclasses:pc"),
    (
        "storage.k8s.io",
        "csistoragecapacities",
        "csidrivers csinodes storageclasses:sc volumeattachments volumeattributesclasses:vac",
    ),
];

/// A shorter name that is one letter from a built-in one, as `rules` is from `roles`, may be meant.
const MIN_MISTYPED_BYTES: usize = 7;

static ALL: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (group, namespaced, global) in GROUPS {
        for (entries, is_namespaced) in [(namespaced, true), (global, false)] {
            all.extend(entries.split_whitespace().map(|entry| {
                let (name, short_names) = entry.split_once(':').unwrap_or((entry, ""));
                BuiltIn { group, name, is_namespaced, singular: singular(name), short_names }
            }));
        }
    }
    all
});

pub struct BuiltIn {
    pub group: &'static str,
    /// As a request has it.
    pub name: &'static str,
    pub is_namespaced: bool,
    singular: String,
    short_names: &'static str,
}

impl BuiltIn {
    /// What kubectl takes `name` for, in this API group or in any.
    pub fn called(name: &str, group: Option<&str>) -> Option<&'static Self> {
        ALL.iter().filter(|it| group.is_none_or(|group| it.group == group)).find(|it| {
            let mut names =
                [it.name, &it.singular].into_iter().chain(it.short_names.split_terminator(':'));
            names.any(|own| own.eq_ignore_ascii_case(name))
        })
    }

    /// The same, or else one that is a typing mistake away.
    pub fn resembling(name: &str, group: Option<&str>) -> Option<&'static Self> {
        let is_close = |it: &&Self| {
            it.name.len() >= MIN_MISTYPED_BYTES
                && it.name.len().abs_diff(name.len()) <= 1
                && strsim::osa_distance(it.name, name) == 1
        };
        (Self::called(name, group).or_else(|| Self::called(name, None)))
            .or_else(|| ALL.iter().find(is_close))
    }

    pub fn is_group(group: &str) -> bool {
        GROUPS.iter().any(|(own, ..)| *own == group)
    }
}

fn singular(plural: &str) -> String {
    let mut endings = [("ies", "y"), ("sses", "ss"), ("uses", "us"), ("s", "")].into_iter();
    let found = endings.find_map(|(old, new)| Some([plural.strip_suffix(old)?, new].concat()));
    found.unwrap_or_default()
}
