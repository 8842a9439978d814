use chrono::{DateTime, TimeDelta};
use keystone_shared::{Credential, DomainRef, Error, Ref, Scope};
use keystone_stack::{Keystone, unique};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{client, log_in, wait};

#[test]
fn accepts_each_form_of_auth_url() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("url");
    for path in ["", "/", "/v3", "/v3/", "/v2.0", "/identity", "/identity/v3", "/identity/v2.0/"] {
        let token = log_in(&format!("{}{path}", keystone.origin()), &account, None).unwrap();
        assert_eq!(token.info.user.id, account.user.id);
    }
}

#[test]
fn logs_in_to_each_scope_with_one_request() {
    let keystone = Keystone::shared();
    let (admin, tap) = (keystone.admin(), keystone.tap());
    let (account, trustor) = (admin.account("scope"), admin.account("trustor"));
    for target in ["/domains/default", "/system"] {
        admin.call(
            "PUT",
            &format!("{target}/users/{}/roles/{}", account.user.id, admin.role("reader").id),
            Value::Null,
        );
    }
    let trust = admin.trust(&trustor, &account, false);
    let info = |scope| log_in(&tap.url, &account, Some(&scope)).unwrap().info;

    let by_name =
        Ref::Name { name: account.project.name.clone(), domain: DomainRef::Name("Default".into()) };
    assert_eq!(info(Scope::Project(by_name)).project.unwrap().id, account.project.id);
    assert_eq!(
        info(Scope::Domain(DomainRef::Id("default".into()))).domain.unwrap().name,
        "Default"
    );
    assert!(info(Scope::System).system.is_some());
    let trusted = info(Scope::Trust(trust));
    assert!(trusted.is_delegated());
    assert_eq!(trusted.project.unwrap().id, trustor.project.id);
    let unscoped = log_in(&tap.url, &account, None).unwrap();
    assert!(unscoped.info.project.is_none());
    assert_eq!(tap.calls().len(), 5);
}

#[test]
fn accepts_an_application_credential_by_id_by_name_and_by_oauth2() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("owner");
    let made = keystone.admin().application_credential(&account, json!({}));
    let secret = SecretString::from(made.secret);
    let user =
        Ref::Name { name: account.user.name.clone(), domain: DomainRef::Id("default".into()) };
    let login =
        |credential| wait(client(&keystone.url()).login(&[credential], Some(&Scope::System), None));
    for token in [
        login(Credential::ApplicationCredentialId { id: made.id.clone(), secret: secret.clone() }),
        login(Credential::ApplicationCredentialName {
            name: made.name,
            user,
            secret: secret.clone(),
        }),
        wait(client(&keystone.url()).oauth2_login(None, &made.id, &secret)),
    ] {
        let info = token.unwrap().info;
        assert!(info.is_delegated() && !info.has_access_rules());
        assert_eq!(
            (&info.user.name, &info.project.unwrap().id),
            (&account.user.name, &account.project.id)
        );
    }
    let wrong = wait(client(&keystone.url()).oauth2_login(None, &made.id, &"wrong".into()));
    assert!(wrong.unwrap_err().is_rejection());
}

#[test]
fn reports_access_rules() {
    let keystone = Keystone::shared();
    let admin = keystone.admin();
    let rules = json!({ "access_rules": [{ "service": "compute", "method": "GET", "path": "/v2.1/servers" }] });
    let token = admin.application_credential_token(
        &admin.application_credential(&admin.account("ruled"), rules),
    );
    assert!(wait(client(&keystone.url()).validate(&token.into())).unwrap().info.has_access_rules());
}

#[test]
fn a_token_is_rescoped_validated_listed_and_revoked() {
    let keystone = Keystone::shared();
    let (admin, url) = (keystone.admin(), keystone.url());
    let account = admin.account("life");
    let group = admin.group(&unique("group"), &account.domain);
    admin.add_to_group(&account.user, &group);

    let unscoped = log_in(&url, &account, None).unwrap();
    let scope = Scope::Project(Ref::Id(account.project.id.clone()));
    let token =
        wait(client(&url).login(&[Credential::Token(unscoped.id)], Some(&scope), None)).unwrap().id;
    let validated = wait(client(&url).validate(&token)).unwrap();
    assert_eq!(validated.info.expires_at, unscoped.info.expires_at);
    // The local clock is decades off, and Keystone's counts.
    assert!(validated.life(DateTime::UNIX_EPOCH) <= TimeDelta::hours(1));
    assert!(validated.info.roles.iter().any(|role| role.name == "member"));
    assert_eq!(
        wait(client(&url).groups(&token, &account.user.id)).unwrap().groups[0].name,
        group.name
    );
    assert_eq!(wait(client(&url).projects(&token)).unwrap()[0].name, account.project.name);

    wait(client(&url).revoke(&token)).unwrap();
    assert!(admin.inspect(token.expose_secret()).is_none());
    assert!(wait(client(&url).validate(&token)).unwrap_err().is_rejection());
}

#[test]
fn a_password_alone_gets_a_receipt_from_an_mfa_account() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("mfa");
    let options = json!({ "multi_factor_auth_enabled": true, "multi_factor_auth_rules": [["password", "totp"]] });
    keystone.admin().call(
        "PATCH",
        &format!("/users/{}", account.user.id),
        json!({ "user": { "options": options } }),
    );
    let Err(Error::MoreFactors(receipt)) = log_in(&keystone.url(), &account, None) else {
        panic!("no receipt");
    };
    assert_eq!(receipt.passed, ["password"]);
    assert!(receipt.rules[0].contains(&"totp".to_owned()));
}

#[test]
fn tells_a_wrong_password_from_a_wrong_path() {
    let keystone = Keystone::shared();
    let mut account = keystone.admin().account("wrong");
    let error = log_in(&format!("{}/elsewhere", keystone.origin()), &account, None).unwrap_err();
    assert!(matches!(error, Error::NotKeystone { .. }), "{error}");
    account.password = "not-it".to_owned();
    let error = log_in(&keystone.url(), &account, None).unwrap_err();
    assert!(matches!(error, Error::Refused { status: 401, .. }), "{error}");
    assert!(wait(client(&keystone.url()).version()).unwrap().id.starts_with("v3."));
}
