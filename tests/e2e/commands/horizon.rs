//! A user's machine with one of the dashboard's two downloads, which give the project by its id.

use keystone_stack::{Account, Home, Keystone, Magnum};
use serde_json::json;

pub fn openrc(account: &Account) -> Home {
    let mut home = Home::new();
    home.set_all([
        ("OS_AUTH_URL", Keystone::shared().url().as_str()),
        ("OS_PROJECT_ID", &account.project.id),
        ("OS_PROJECT_NAME", &account.project.name),
        ("OS_USER_DOMAIN_NAME", &account.domain.name),
        ("OS_PROJECT_DOMAIN_ID", &account.domain.id),
        ("OS_USERNAME", &account.user.name),
        ("OS_PASSWORD", &account.password),
        ("OS_REGION_NAME", Magnum::REGION),
        ("OS_INTERFACE", "public"),
        ("OS_IDENTITY_API_VERSION", "3"),
    ]);
    home
}

pub fn clouds_yaml(account: &Account) -> Home {
    let mut home = Home::new();
    let cloud = json!({
        "auth": {
            "auth_url": Keystone::shared().url(),
            "username": account.user.name,
            "project_id": account.project.id,
            "project_name": account.project.name,
            "user_domain_name": account.domain.name,
        },
        "region_name": Magnum::REGION,
        "interface": "public",
        "identity_api_version": 3,
    });
    let clouds = json!({ "clouds": { "openstack": cloud } });
    home.files.write(".config/openstack/clouds.yaml", clouds.to_string());
    home.set("OS_PASSWORD", &account.password);
    home
}
