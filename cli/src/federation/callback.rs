//! Judges one request to the listener: is it the browser, back from our login?

use oauth2::CsrfToken;
use secrecy::SecretString;
use url::{Origin, Url, form_urlencoded};

use super::errors;
use crate::error::Result;

pub const MAX_REQUEST_BYTES: usize = 128 << 10;
const MAX_BODY_BYTES: usize = 64 << 10;
const MAX_HEADERS: usize = 100;
const BAD_REQUEST: Verdict = Verdict::Refused("400 Bad Request");
const FORM: &str = "application/x-www-form-urlencoded";

/// A token or a code, or why the login ended without one.
pub type Answer = Result<SecretString>;

pub enum Verdict {
    /// More bytes are needed.
    Incomplete,
    Final(Answer),
    /// With this HTTP status. The wait goes on.
    Refused(&'static str),
}

pub enum Expected {
    /// WebSSO: a form on Keystone's page posts a token.
    Token { keystone: Origin },
    /// OIDC: the provider redirects with a code, and with the state that we chose.
    Code { state: CsrfToken },
}

pub struct Route {
    pub url: Url,
    pub expected: Expected,
}

impl Route {
    pub fn judge(&self, bytes: &[u8]) -> Verdict {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let rest = match request.parse(bytes) {
            Ok(httparse::Status::Complete(length)) => &bytes[length..],
            Ok(httparse::Status::Partial) => return Verdict::Incomplete,
            Err(_) => return BAD_REQUEST,
        };
        let target = request.path.unwrap_or_default();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path != self.url.path() {
            return Verdict::Refused("404 Not Found");
        }
        // Another site can point its own name at loopback.
        let host = format!("http://{}", header(&request, "host").unwrap_or_default());
        if !is_at(&host, &self.url.origin()) {
            return BAD_REQUEST;
        }
        match (&self.expected, request.method) {
            (Expected::Token { keystone }, Some("POST")) => posted_token(&request, rest, keystone),
            (Expected::Code { state }, Some("GET")) => redirected_code(query.as_bytes(), state),
            _ => Verdict::Refused("405 Method Not Allowed"),
        }
    }
}

/// Keystone allows no state in this callback, so nothing can prove where a request came from.
/// These are the checks that keystoneauth makes.
fn posted_token(request: &httparse::Request<'_, '_>, rest: &[u8], keystone: &Origin) -> Verdict {
    let header = |name| header(request, name);
    let media_type = header("content-type").and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM)) {
        return Verdict::Refused("415 Unsupported Media Type");
    }
    let Some(length) = header("content-length").and_then(|value| value.parse::<usize>().ok())
    else {
        return Verdict::Refused("411 Length Required");
    };
    if length > MAX_BODY_BYTES {
        return Verdict::Refused("413 Content Too Large");
    }
    let Some(body) = rest.get(..length) else {
        return Verdict::Incomplete;
    };

    // A script's `fetch` is no navigation, and `none` is an address that the user typed.
    let is_form_post = header("sec-fetch-mode") == Some("navigate")
        && header("sec-fetch-dest") == Some("document")
        && header("sec-fetch-site") != Some("none");
    // From https to http, a browser sends `Origin: null` and no `Referer`.
    let may_be_keystones = header("origin").is_none_or(|url| url == "null" || is_at(url, keystone))
        && header("referer").is_none_or(|url| is_at(url, keystone));
    match field(body, "token") {
        Some(token) if is_form_post && may_be_keystones => Verdict::Final(Ok(token.into())),
        _ => BAD_REQUEST,
    }
}

fn redirected_code(query: &[u8], state: &CsrfToken) -> Verdict {
    if field(query, "state").as_ref() != Some(state.secret()) {
        return BAD_REQUEST;
    }
    match (field(query, "error"), field(query, "code")) {
        (Some(error), _) => {
            let description = field(query, "error_description");
            Verdict::Final(Err(errors::refused(&error, description.as_deref())))
        }
        (None, Some(code)) => Verdict::Final(Ok(code.into())),
        (None, None) => BAD_REQUEST,
    }
}

fn header<'a>(request: &httparse::Request<'_, 'a>, name: &str) -> Option<&'a str> {
    let found = request
        .headers
        .iter()
        .find(|header| header.name.eq_ignore_ascii_case(name));
    found.map(|header| str::from_utf8(header.value).unwrap_or_default())
}

fn field(form: &[u8], name: &str) -> Option<String> {
    let found = form_urlencoded::parse(form).find(|(key, value)| key == name && !value.is_empty());
    found.map(|(_, value)| value.into_owned())
}

fn is_at(url: &str, origin: &Origin) -> bool {
    Url::parse(url).is_ok_and(|url| url.origin() == *origin)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;

    const GOOD: &str = "POST /auth/websso/ HTTP/1.1\r\nHost: localhost:9990\r\n\
        Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 11\r\n\
        Sec-Fetch-Mode: navigate\r\nSec-Fetch-Dest: document\r\nSec-Fetch-Site: cross-site\r\n\
        Origin: null\r\n\r\ntoken=a%3Db";

    fn judged(request: &[u8], url: &str, expected: Expected) -> String {
        match (Route {
            url: url.parse().unwrap(),
            expected,
        })
        .judge(request)
        {
            Verdict::Incomplete => "incomplete".to_owned(),
            Verdict::Final(Ok(secret)) => secret.expose_secret().to_owned(),
            Verdict::Final(Err(error)) => error.to_string(),
            Verdict::Refused(status) => status[..3].to_owned(),
        }
    }

    fn outcome(request: &[u8]) -> String {
        let keystone = Url::parse("https://keystone.test/v3").unwrap().origin();
        judged(
            request,
            "http://localhost:9990/auth/websso/",
            Expected::Token { keystone },
        )
    }

    #[test]
    fn accepts_a_code_or_an_error_only_with_our_state() {
        for (query, expected) in [
            ("code=c%2B&state=ours", "c+"),
            ("code=c&state=other", "400"),
            ("code=c", "400"),
            ("state=ours", "400"),
            ("error=access_denied&state=other", "400"),
            (
                "error=access_denied&state=ours",
                "the identity provider refused the login: access_denied",
            ),
        ] {
            let request = format!("GET /back?{query} HTTP/1.1\r\nHost: localhost:8000\r\n\r\n");
            let code = Expected::Code {
                state: oauth2::CsrfToken::new("ours".to_owned()),
            };
            assert_eq!(
                judged(request.as_bytes(), "http://localhost:8000/back", code),
                expected
            );
        }
    }

    #[test]
    fn accepts_only_what_a_browser_sends_for_keystones_form() {
        for (from, to, expected) in [
            ("", "", "a=b"),
            ("Origin: null", "Origin: https://KEYSTONE.test:443", "a=b"),
            (
                "Origin: null",
                "Referer: https://keystone.test/v3/auth",
                "a=b",
            ),
            (
                "Origin: null",
                "Origin: https://keystone.test.other.test",
                "400",
            ),
            ("Origin: null", "Origin: http://keystone.test", "400"),
            ("Origin: null", "Referer: https://other.test/", "400"),
            ("navigate", "no-cors", "400"),
            ("document", "iframe", "400"),
            ("cross-site", "none", "400"),
            ("localhost", "other.test", "400"),
            ("token=", "other=", "400"),
            ("/auth/websso/", "/favicon.ico", "404"),
            ("POST", "GET", "405"),
            ("Length: 11", "Length: -1", "411"),
            ("Length: 11", "Length: 65537", "413"),
            ("x-www-form-urlencoded", "json", "415"),
        ] {
            assert_eq!(
                outcome(GOOD.replacen(from, to, 1).as_bytes()),
                expected,
                "{to}"
            );
        }
    }

    #[test]
    fn waits_for_the_last_byte() {
        for end in 0..GOOD.len() {
            assert_eq!(outcome(&GOOD.as_bytes()[..end]), "incomplete");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_request_line_yields_no_token(at in 0..18usize, byte: u8) {
            let mut request = GOOD.as_bytes().to_vec();
            prop_assume!(request[at] != byte);
            request[at] = byte;
            prop_assert_ne!(outcome(&request), "a=b");
        }
    }
}
