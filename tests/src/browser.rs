//! Plays the user's browser: it follows redirects, fills in the provider's login form, and
//! submits Keystone's, with the headers that a browser sends.

use reqwest::blocking::{RequestBuilder, Response};

use crate::{Federation, Home, Running, http_client, wait_until};

/// Sets `BROWSER` to a program that only notes each page that it is asked to open.
pub fn install(home: &mut Home) {
    home.files.write("tabs", "");
    let script = home.files.write("browser", "#!/bin/sh\necho \"$1\" >>\"$HOME/tabs\"\n");
    home.set("BROWSER", format!("sh {script}"));
}

pub fn tabs(home: &Home) -> Vec<String> {
    home.files.read("tabs").lines().map(str::to_owned).collect()
}

pub fn first_tab(home: &Home) -> String {
    wait_until("a browser is opened", || !tabs(home).is_empty());
    tabs(home).remove(0)
}

/// The URL that ends a line of the command's stderr.
pub fn printed_url(command: &Running) -> String {
    let find = || {
        let stderr = command.stderr();
        assert!(!stderr.contains("error:"), "{stderr}");
        let (line, _) = stderr[stderr.find(" at http")? + 4..].split_once('\n')?;
        Some(line.to_owned())
    };
    wait_until("a URL is printed", || find().is_some());
    find().expect("it was found before")
}

/// Opens `page`, logs in at the form that it leads to, and gives the last page of the redirects.
pub fn log_in(page: &str, more_fields: &[(&str, &str)]) -> Response {
    let form = http_client()
        .get(page)
        .send()
        .and_then(Response::error_for_status)
        .expect("the page leads to a form");
    let fields = [("username", Federation::USER), ("password", Federation::PASSWORD)];
    let request = http_client().post(form.url().clone()).form(&[&fields, more_fields].concat());
    request.send().and_then(Response::error_for_status).expect("the form is accepted")
}

/// The request by which Keystone's last page submits its form, short of its `Origin`.
pub fn submission(page: Response) -> RequestBuilder {
    let html = page.text().expect("the page is text");
    let attribute = |after: &str, name: &str| {
        let (_, rest) = html[html.find(after).expect("the page has the element")..]
            .split_once(&format!("{name}=\""))
            .expect("the element has the attribute");
        rest.split('"').next().unwrap_or(rest).to_owned()
    };
    http_client()
        .post(attribute("<form", "action"))
        .header("sec-fetch-mode", "navigate")
        .header("sec-fetch-dest", "document")
        .header("sec-fetch-site", "cross-site")
        .form(&[("token", attribute("name=\"token\"", "value"))])
}
