use keystone_stack::{Account, Cluster, Keystone, unique};

use super::user_of;

/// Binds `group` to a role that lists namespaces, and checks that it lets in only `member`.
fn assert_binding_admits_only(group: &str, member: &Account, other: &Account) {
    let cluster = Cluster::shared();
    let name = unique("list-namespaces");
    cluster
        .kubectl(&["create", "clusterrole", &name, "--verb=list", "--resource=namespaces"])
        .success();
    cluster
        .kubectl(&["create", "clusterrolebinding", &name, "--clusterrole", &name, "--group", group])
        .success();
    let list = |account: &Account| {
        user_of(cluster, account.openrc(&Keystone::shared().url())).kubectl(&["get", "namespaces"])
    };
    assert!(list(member).success().stdout.contains("kube-system"));
    list(other).failure(1, &["Forbidden", &other.user.name]);
}

#[test]
fn a_binding_to_a_keystone_group_admits_its_member() {
    let admin = Keystone::shared().admin();
    let member = admin.account("member");
    let colleague = admin.account_in(&unique("colleague"), &member.project, &member.domain);
    let group = admin.group(&unique("operators"), &member.domain);
    admin.add_to_group(&member.user, &group);
    assert_binding_admits_only(&group.name, &member, &colleague);
}

#[test]
fn a_binding_to_a_role_in_a_project_admits_its_holder() {
    let admin = Keystone::shared().admin();
    let holder = admin.account("holder");
    let reader = admin.account_in(&unique("reader"), &holder.project, &holder.domain);
    admin.grant(&reader.user, &reader.project, "reader");
    admin.withdraw(&reader.user, &reader.project, "member");
    let group = format!("keystone:{}:member", holder.project.id);
    assert_binding_admits_only(&group, &holder, &reader);
    assert_binding_admits_only(&group, &holder, &admin.account("elsewhere"));
}
