//! A real Magnum, whose clusters are entries in its database.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::http::answers_ok;
use crate::tools::python_sources;
use crate::{Account, Admin, Authority, Keystone, Process, Scratch, free_port, http_client, tool};

pub struct Magnum {
    /// Its configuration and database, and `policy.yaml`, which it reads again when that changes.
    pub files: Scratch,
    origin: String,
    server: Process,
}

impl Magnum {
    /// The region of [`shared`](Self::shared).
    pub const REGION: &str = "RegionOne";

    /// In the catalog of [`Keystone::shared`], with two clusters on a page.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Magnum> =
            LazyLock::new(|| Magnum::start(Keystone::shared(), "[api]\nmax_limit = 2"));
        &SHARED
    }

    /// With more of magnum.conf. It enters the catalog, in [`REGION`](Self::REGION).
    pub fn start(keystone: &Keystone, config: &str) -> Self {
        let (files, port, auth_url) = (Scratch::new("magnum"), free_port(), keystone.url());
        let (folder, ca) = (files.root().display(), Authority::shared().file());
        let config = format!(
            "[DEFAULT]\ntransport_url = fake:/\n\
             [database]\nconnection = sqlite:///{folder}/magnum.db\nsqlite_synchronous = false\n\
             [certificates]\ncert_manager_type = x509keypair\n\
             [oslo_policy]\npolicy_file = {folder}/policy.yaml\n\
             [keystone_authtoken]\nauth_type = password\nauth_url = {auth_url}\ncafile = {ca}\n\
             www_authenticate_uri = {auth_url}\ninterface = public\n\
             username = admin\npassword = admin-password\nproject_name = admin\n\
             user_domain_id = default\nproject_domain_id = default\n{config}\n"
        );
        files.write("magnum.conf", config);
        files.write("policy.yaml", "{}");
        let mut server = Process::start(
            Command::new(tool("gunicorn"))
                .args([&format!("--bind=127.0.0.1:{port}"), "--threads=8", "--timeout=0"])
                .arg("--pythonpath")
                .arg(python_sources())
                .arg("magnum_app:application")
                .current_dir(files.root())
                .env_clear()
                .env("HOME", files.root())
                .env("PYTHONDONTWRITEBYTECODE", "1"),
        );
        let origin = format!("http://127.0.0.1:{port}");
        keystone.admin().add_service("identity", Self::REGION, &auth_url);
        keystone.admin().add_service("container-infra", Self::REGION, &format!("{origin}/v1"));
        server.wait_until_ready(|| answers_ok(http_client().get(&origin)));
        Self { files, origin, server }
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// The id of a new cluster at `server`, with the stack's CA.
    #[track_caller]
    pub fn add(&self, creator: &Account, name: &str, server: &str) -> String {
        self.add_all(creator, [json!({ "name": name, "api_address": server })]).remove(0)
    }

    /// The same from the columns of each, or its `ca` or `template_labels`.
    #[track_caller]
    pub fn add_all(&self, creator: &Account, all: impl IntoIterator<Item = Value>) -> Vec<String> {
        let complete = |given: Value| {
            let mut fields = json!({
                "project_id": creator.project.id,
                "user_id": creator.user.id,
                "status": "CREATE_COMPLETE",
                "labels": { "keystone_auth_enabled": "true" },
                "ca": Authority::shared().pem(),
            });
            for (key, value) in given.as_object().into_iter().flatten() {
                fields[key] = value.clone();
            }
            fields
        };
        let request = http_client().post(format!("{}/stack/clusters", self.origin));
        let reply = request.json(&Vec::from_iter(all.into_iter().map(complete))).send();
        reply.and_then(|it| it.json()).unwrap_or_else(|_| panic!("{}", self.server.log()))
    }

    /// Changes the database, as the driver would.
    #[track_caller]
    pub fn sql(&self, statement: &str) {
        const RUN: &str = "import sqlite3, sys\n\
            with sqlite3.connect(sys.argv[1]) as database: database.execute(sys.argv[2])";
        let arguments = ["-c", RUN, &self.files.path("magnum.db"), statement];
        crate::Run::of(Command::new("python3").args(arguments)).success();
    }
}

impl Admin {
    /// Enters a public endpoint into the catalog.
    pub fn add_service(&self, kind: &str, region: &str, url: &str) {
        let service = self.create("service", json!({ "type": kind, "name": kind }));
        // Under this older key, Keystone makes a region that is new.
        let endpoint = json!({ "service_id": service.id, "interface": "public", "region": region, "url": url });
        self.call("POST", "/endpoints", json!({ "endpoint": endpoint }));
    }
}
