use proptest::prelude::*;

use super::*;
use crate::cache::EntryKey;

/// Some of the settings that decide a login, each with one of two values.
fn source(secret: &'static str) -> impl Strategy<Value = Vec<(Key, String)>> {
    use Key::*;
    const KEYS: &[Key] = &[
        AuthUrl,
        Username,
        UserId,
        UserDomainName,
        UserDomainId,
        Password,
        Token,
        ProjectName,
        ProjectId,
        ProjectDomainName,
        DomainName,
        DefaultDomainId,
        TrustId,
        ApplicationCredentialId,
        ApplicationCredentialName,
        ApplicationCredentialSecret,
    ];
    proptest::collection::vec(0..6_u8, KEYS.len()).prop_map(move |picks| {
        let value = |(&key, pick): (&Key, u8)| match (key, pick) {
            (AuthUrl, 0..4) => Some((key, format!("https://h{}.test", pick % 2))),
            (_, 0 | 1) if key.is_secret() => Some((key, secret.to_owned())),
            (TrustId, 1) => None,
            (_, 0 | 1) => Some((key, format!("v{pick}"))),
            _ => None,
        };
        KEYS.iter().zip(picks).filter_map(value).collect()
    })
}

fn spell(source: &[(Key, String)], setting: impl Fn(Key, &str) -> String) -> String {
    source.iter().map(|(key, value)| setting(*key, value) + " ").collect()
}

fn variables(source: &[(Key, String)]) -> String {
    spell(source, |key, value| format!("{}={value}", key.variable()))
}

fn resolve_all(
    flags: &[(Key, String)],
    shell: &[(Key, String)],
    file: &[(Key, String)],
) -> (Machine, Result<Login>) {
    let auth = spell(file, |key, value| format!("{}: '{value}',", key.name()));
    let machine = Machine::new().with(USER_CLOUDS, format!("clouds: {{c: {{auth: {{{auth}}}}}}}"));
    let flags = spell(flags, |key, value| format!("--{}={value}", key.long()));
    let outcome = machine.resolve(&flags, &format!("OS_CLOUD=c {}", variables(shell)));
    (machine, outcome)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::seeded() })]

    #[test]
    fn a_secret_goes_only_to_the_url_of_its_source(flags in source("flag"), shell in source("shell"), file in source("file")) {
        let (_, Ok(found)) = resolve_all(&flags, &shell, &file) else { return Ok(()) };
        for (_, secret) in found.settings.iter().filter(|(key, _)| key.is_secret()) {
            let source = match secret.text() { "flag" => &flags, "shell" => &shell, _ => &file };
            if let Some((_, url)) = source.iter().find(|(key, _)| *key == Key::AuthUrl) {
                prop_assert_eq!(format!("{url}/v3"), found.endpoint.as_str());
            }
        }
    }

    #[test]
    fn arguments_give_the_same_entry_under_any_openrc(
        flags in source("flag"), shell in source("shell"), file in source("file"), later in source("later"),
    ) {
        let (machine, Ok(found)) = resolve_all(&flags, &shell, &file) else { return Ok(()) };
        // A supplied token is the identity, and no argument holds it.
        for args in [found.args(), found.pinned_args()].into_iter().filter(|_| found.auth_type.name != "v3token") {
            let again = machine.resolve_args(&args, &variables(&later), Search::NotInWorkingFolder);
            prop_assert_eq!(EntryKey::of(&again.unwrap()), EntryKey::of(&found), "{:?}", args);
        }
    }

    #[test]
    fn no_text_in_a_setting_makes_it_panic(key in proptest::sample::select(Key::ALL), text in "\\PC{0,12}") {
        let args = [format!("--{}={text}", key.long())];
        if let Err(error) = Machine::new().resolve_args(&args, ALICE, Search::Everywhere) {
            prop_assert_eq!(error.exit_status(), 2);
        }
    }
}
