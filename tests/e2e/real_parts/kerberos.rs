//! Kerberos, through MIT's KDC, Apache's mod_auth_gssapi and the `openstack` command.

use std::net::TcpStream;

use keystone_stack::{Home, Process, free_port, tool};

use super::{apache, assert_kubectl_works_over_three_renewals};

fn start_kdc(home: &mut Home, keytab: &str) -> Process {
    let (port, folder) = (free_port(), home.files.root().display().to_string());
    let config = format!(
        "[libdefaults]\ndefault_realm = LAB.TEST\ndns_lookup_kdc = false\ndns_canonicalize_hostname = false\n\
         rdns = false\nqualify_shortname = \"\"\nudp_preference_limit = 1\n\
         [realms]\nLAB.TEST = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = 127.0.0.1:{port}\n\
         kdc_tcp_listen = 127.0.0.1:{port}\ndatabase_name = {folder}/principals\nkey_stash_file = {folder}/stash\n}}\n"
    );
    let file = format!("{keytab}.conf");
    std::fs::write(&file, config).unwrap();
    home.set("KRB5_CONFIG", &file)
        .set("KRB5_KDC_PROFILE", file)
        .set("KRB5CCNAME", format!("FILE:{folder}/tickets"));
    home.shell(&format!(
        "set -e; PATH=$PATH:/usr/sbin; kdb5_util create -s -P master; kadmin.local addprinc -pw ticket carol; \
         kadmin.local addprinc -randkey HTTP/localhost; kadmin.local ktadd -k {keytab} HTTP/localhost; chmod 644 {keytab}"
    ))
    .success();
    let mut kdc = Process::start(home.command("/usr/sbin/krb5kdc").arg("-n"));
    kdc.wait_until_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    kdc
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn a_ticket_serves_every_renewal() {
    let (mut home, public) = (Home::new(), apache::public_folder());
    let keytab = format!("{}/keytab", public.path().display());
    let _kdc = start_kdc(&mut home, &keytab);
    let guard =
        format!("AuthType GSSAPI\nGssapiCredStore keytab:{keytab}\nGssapiCredStore rcache:none:");
    let _apache = apache::start(&mut home, "mapped", "", &guard);
    home.install("openstack").set("OS_AUTH_TYPE", "v3fedkerb").set("OS_MUTUAL_AUTH", "disabled");
    home.set("PYTHONPATH", tool("requests-kerberos").display().to_string());

    home.plugin(&["token"]).failure(1, &["`openstack token issue`", "exit status: 1"]);
    home.shell("echo ticket | kinit carol").success();
    assert_kubectl_works_over_three_renewals(&home, "carol@LAB.TEST");
}
