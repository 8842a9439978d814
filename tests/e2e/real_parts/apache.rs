//! Apache before Keystone, which passes on who it has authenticated in a header.

use std::fs::{self, Permissions};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use keystone_stack::{Home, Process, Scratch, free_port, unique};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::brief_cloud;

const MODULES: [&str; 10] = [
    "mpm_event",
    "authn_core",
    "authz_core",
    "authz_user",
    "headers",
    "proxy",
    "proxy_http",
    "ssl",
    "auth_gssapi",
    "auth_openidc",
];

/// For files that Apache reads after it has given up root. None guards anything real.
pub fn public_folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    folder
}

/// Gives the openrc to `home`. `guard` holds the directives for the protocol's auth path.
pub fn start(home: &mut Home, protocol: &str, server_config: &str, guard: &str) -> Process {
    let (keystone, _) = brief_cloud();
    let (files, port, provider) = (Scratch::new("apache"), free_port(), unique("campus"));
    let modules = MODULES
        .map(|name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"));
    let config = format!(
        "{}ServerRoot {}\nServerName localhost\nListen 127.0.0.1:{port}\nPidFile pid\nErrorLog error.log\n\
         User nobody\nGroup nogroup\nProxyPass /v3 {}\nRequestHeader unset X-Remote-User early\n{server_config}\n\
         <Location /v3/OS-FEDERATION/identity_providers/{provider}/protocols/{protocol}/auth>\n\
         {guard}\nRequire valid-user\nRequestHeader set X-Remote-User expr=%{{REMOTE_USER}}\n</Location>\n",
        modules.concat(),
        files.root().display(),
        keystone.url(),
    );
    let mut command = Command::new("/usr/sbin/apache2");
    command.args(["-DFOREGROUND", "-f", &files.write("httpd.conf", config)]);
    let mut apache = Process::start(command.envs(home.variables().get_key_value("KRB5_CONFIG")));
    apache.wait_until_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());

    home.set_all([
        ("OS_AUTH_URL", format!("http://localhost:{port}/v3")),
        ("OS_PROJECT_ID", trust(&provider, protocol)),
        ("OS_IDENTITY_PROVIDER", provider),
        ("OS_PROTOCOL", protocol.to_owned()),
    ]);
    apache
}

/// Has Keystone take Apache's word, and gives the id of the project that its users are in.
fn trust(provider: &str, protocol: &str) -> String {
    let admin = brief_cloud().0.admin();
    let group = admin.group(provider, &admin.default_domain());
    let project = admin.project(provider, &admin.default_domain());
    let grant =
        format!("/projects/{}/groups/{}/roles/{}", project.id, group.id, admin.role("member").id);
    admin.call("PUT", &grant, Value::Null);
    let rule = json!({
        "remote": [{ "type": "HTTP_X_REMOTE_USER" }],
        "local": [{ "user": { "name": "{0}" }, "group": { "id": group.id } }],
    });
    admin.call(
        "PUT",
        &format!("/OS-FEDERATION/mappings/{provider}"),
        json!({ "mapping": { "rules": [rule] } }),
    );
    let path = format!("/OS-FEDERATION/identity_providers/{provider}");
    admin.call("PUT", &path, json!({ "identity_provider": { "enabled": true } }));
    admin.call(
        "PUT",
        &format!("{path}/protocols/{protocol}"),
        json!({ "protocol": { "mapping_id": provider } }),
    );
    project.id
}
