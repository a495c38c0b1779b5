//! The web pages, in a real browser.

use crate::support::*;

use std::process::Command;

const MARKUP: &str = "</title><img/src=x/onerror=alert(1)>";

/// The page as the browser has built it, in which text shows `<` as `&lt;`.
fn browse(sandbox: &Sandbox, url: &str) -> String {
    let mut browser = Command::new(browser());
    browser
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(nix::unistd::Uid::effective().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", sandbox.path("browser").display()))
        .args(["--dump-dom", url]);
    let page = Running::start(&mut browser).finish().exits(0).stdout;
    assert!(
        page.contains("&lt;/title&gt;&lt;img/src=x")
            && !page.replace("=\"</title><img", "").contains("<img"),
        "{page}"
    );
    page
}

#[test]
fn pages_show_the_fleet_and_keep_users_html_as_text() {
    let fleet = Fleet::new();
    let url = fleet.coordinator().says("web pages at ");
    let _agent = fleet.agent("a", &format!("--label rack={MARKUP}"));
    let spec = format!(
        "name = '{MARKUP}'\nparams.p = ['1', '{MARKUP}']\n{}",
        two_arms(
            &step("SELECT '${p}'::int", "metric = 'result'").replace("'m'", &format!("'{MARKUP}'"))
        )
    );
    let job = fleet.submit(&spec, "--pairs 6 --method alternate");
    fleet.user(&format!("watch {job} --out report.html")).finish().exits(1);
    fleet.submit(&two_arms(&step("SELECT pg_sleep(600)", "")), "");
    fleet.submit(&spec, "--on os=other");
    fleet.sandbox.worker("a", "SELECT");

    let overview = browse(&fleet.sandbox, &url);
    for text in
        ["busy with <a href=\"/jobs/2\">", "point 1/1", "waiting: ", "rack=&lt;", ">failed<"]
    {
        assert!(overview.contains(text), "{text} is not in {overview}");
    }
    let saved = format!("file://{}", fleet.sandbox.path("report.html").display());
    for page in [format!("{url}/jobs/{job}"), saved] {
        let page = browse(&fleet.sandbox, &page);
        assert!(page.contains("<svg") && page.contains("invalid input syntax"), "{page}");
    }
    assert!(
        browse(&fleet.sandbox, &format!("{url}/jobs/{job}/logs")).contains("attempt 1 started")
    );
    for (file, command) in [("export.jsonl", "export"), ("report.csv", "report --format csv")] {
        let printed = fleet.user(&format!("{command} {job}")).finish().exits(0).stdout;
        assert_eq!(request(&url, &format!("GET /jobs/{job}/{file}"), "localhost"), (200, printed));
    }
}

#[test]
fn pages_are_read_only_and_for_this_machine_alone() {
    let fleet = Fleet::new();
    let url = fleet.coordinator().says("web pages at ");
    for (start, host, status) in [
        ("GET /", "localhost:9000", 200),
        ("GET /", "[::1]:9000", 200),
        ("GET /", "127.0.0.1.pgduel.invalid", 403),
        ("GET /jobs/1", "localhost.pgduel.invalid", 403),
        ("GET /jobs/1", "127.0.0.1", 404),
        ("POST /", "localhost", 405),
    ] {
        assert_eq!(request(&url, start, host).0, status, "{start} for {host}");
    }
    fleet
        .sandbox
        .pgduel("coordinator --listen 127.0.0.1:0 --http 0.0.0.0:0")
        .exits(2)
        .says("SSH tunnel");
}
