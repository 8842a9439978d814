//! The small cloud and cluster that the demo shows and the manual describes.

use crate::{Account, Cluster, Issuer, Keystone, Magnum, Webhook, bin_dir, tool};

/// alice is a member of the project demo and in the group developers, which may read ConfigMaps.
/// Magnum has the cluster as `lab`, which she created.
pub struct Demo {
    pub keystone: &'static Keystone,
    pub cluster: Cluster,
    pub alice: Account,
    pub issuer: Option<Issuer>,
    _webhook: Option<Webhook>,
}

impl Demo {
    /// Builds and installs what it needs, which takes minutes the first time.
    pub fn prepare() {
        bin_dir();
        for program in ["keystone.db", "etcd", "kube-apiserver", "kubectl"] {
            tool(program);
        }
    }

    /// Once in a process, since the names are fixed. The cluster has an issuer or else a webhook.
    pub fn start(has_issuer: bool) -> Self {
        eprintln!("Starting Keystone");
        let keystone = Keystone::shared();
        let admin = keystone.admin();
        let domain = admin.default_domain();
        let alice = admin.account_in("alice", &admin.project("demo", &domain), &domain);
        admin.add_to_group(&alice.user, &admin.group("developers", &domain));

        eprintln!("Starting Magnum");
        let magnum = std::thread::spawn(Magnum::shared);
        let admission = ["--allow-project", &alice.project.id];
        let (cluster, issuer, webhook) = if has_issuer {
            eprintln!("Starting the issuer, etcd and kube-apiserver");
            let issuer = Issuer::start(&keystone.url(), &["--allow-all"]);
            (issuer.cluster(&admission), Some(issuer), None)
        } else {
            eprintln!("Starting keystone-webhook, etcd and kube-apiserver");
            let webhook = Webhook::start(&keystone.url(), &admission);
            (Cluster::start(&webhook.authentication_flags("v1")), None, Some(webhook))
        };
        for command in [
            "create configmap greeting --from-literal=text=hello",
            "create role read-config --verb=get,list,watch --resource=configmaps",
            "create rolebinding developers --role=read-config --group=developers",
        ] {
            cluster.kubectl_line(command).success();
        }
        magnum.join().expect("Magnum starts").add(&alice, "lab", &cluster.url());
        Self { keystone, cluster, alice, issuer, _webhook: webhook }
    }
}
