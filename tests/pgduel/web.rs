//! The web pages, in a real browser.

use crate::support::{browser::Browser, *};
use serde_json::json;

const MARKUP: &str = "</title><img/src=x/onerror=alert(1)>";

/// The page as the browser has built it, in which text shows `<` as `&lt;`.
fn browse(browser: &mut Browser, url: &str) -> String {
    let page = browser.open(url);
    assert!(
        page.contains("&lt;/title&gt;&lt;img/src=x")
            && browser.value("document.images.length") == 0,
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

    let browser = &mut Browser::new(&fleet.sandbox);
    let overview = browse(browser, &url);
    for text in
        ["busy with <a href=\"/jobs/2\">", "point 1/1", "waiting: ", "rack=&lt;", ">failed<"]
    {
        assert!(overview.contains(text), "{text} is not in {overview}");
    }
    let saved = format!("file://{}", fleet.sandbox.path("report.html").display());
    for page in [format!("{url}/jobs/{job}"), saved] {
        let page = browse(browser, &page);
        assert!(page.contains("<svg") && page.contains("invalid input syntax"), "{page}");
    }
    assert!(browse(browser, &format!("{url}/jobs/{job}/logs")).contains("attempt 1 started"));
    for (file, command) in
        [("export.jsonl", "export"), ("report.csv", "report --format csv"), ("spec.toml", "show")]
    {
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

#[test]
fn pages_ask_for_a_token_that_only_the_owner_can_read() {
    let sandbox = Sandbox::new();
    sandbox.run(&two_arms(&step("SELECT 1", "")), "--pairs 1").exits(0);
    let start = || sandbox.start("coordinator --listen 127.0.0.1:0 --http localhost:0");
    let coordinator = start();
    let link = coordinator.says("web pages at ");
    let (url, token) = link.split_once("/?token=").unwrap();
    assert_eq!(read(sandbox.path("state/http-token")).trim(), token);
    assert!(sandbox.shell("ls -l state/http-token").starts_with("-rw-------"));
    let bearer = |token: &str| format!("localhost\r\nAuthorization: Bearer {token}");
    for page in ["/?", "/jobs/1?", "/jobs/1/export.jsonl?", "/history?", "/compare?job=1&job=1&"] {
        let status = |query: &str, host: &str| request(url, &format!("GET {page}{query}"), host).0;
        let both_ways = |token: &str| {
            [status(&format!("token={token}"), "localhost"), status("", &bearer(token))]
        };
        assert_eq!(status("", "localhost"), 401, "{page}");
        assert_eq!(
            [token, &token[1..], ""].map(both_ways),
            [[200; 2], [401; 2], [401; 2]],
            "{page}"
        );
    }
    let browser = &mut Browser::new(&sandbox);
    assert!(browser.open(&format!("{url}/jobs/1")).contains("need a token"));
    browser.open(&link);
    assert!(browser.open(&format!("{url}/jobs/1")).contains("pgduel job 1"));

    drop(coordinator);
    assert!(start().says("web pages at ").ends_with(token));
    sandbox.shell("chmod 644 state/http-token");
    assert!(!start().says("web pages at ").ends_with(token));
}

const LISTED: &str =
    "[...document.querySelectorAll('[type=checkbox]')].map(box => box.value).join()";

#[test]
fn jobs_are_found_compared_and_read_on_any_screen() {
    let fleet = Fleet::new();
    let url = fleet.coordinator().says("web pages at ");
    let _agent = fleet.agent("tux", "");
    let measure = |number| {
        format!(
            "[[step]]\nmeasure = 'a rather long name, number {number}'\nsql = 'SELECT ${{x}} + {number}'\nmetric = 'result'\n"
        )
    };
    for (name, measures) in [("small", 1), ("large", 60)] {
        let spec = format!(
            "name = '{name}'\n{}",
            two_arms(&(0..measures).rev().map(measure).collect::<String>())
        );
        fleet.done(&fleet.submit(&spec, "--pairs 6 --method alternate"));
    }
    let browser = &mut Browser::new(&fleet.sandbox);
    for (query, jobs) in [
        ("name=SMA", "1"),
        ("name=2", "2"),
        ("host=tux&state=done", "2,1"),
        ("user=nobody", ""),
        ("to=2020-01-01", ""),
        ("from=2020-01-01", "2,1"),
    ] {
        browser.open(&format!("{url}/?{query}"));
        assert_eq!(browser.value(LISTED), jobs, "{query}");
    }
    browser.value("document.querySelectorAll('[type=checkbox]').forEach(box => box.click()); document.forms[1].requestSubmit()");
    browser.waits_for("/number 0.*two\\s+\\+100%.*\\+100%.*overlap/.test(document.body.innerText)");

    assert_eq!(browser.value("document.body.innerText.match(/overlap/g).length"), 1);
    browser.open(&url);
    browser.value(
        "document.querySelector('[type=checkbox]').click(); document.forms[1].requestSubmit()",
    );
    browser.waits_for("/Tick 2 to 6 jobs[^]*large/.test(document.body.innerText)");
    browser.looks(360, "light");
    browser.open(&url);
    browser.value(
        "document.forms[0].elements.name.value = 'small'; document.forms[0].requestSubmit()",
    );
    browser.waits_for(&format!(
        "{LISTED} == '1' && document.querySelector('[type=checkbox]').getBoundingClientRect().bottom < innerHeight"
    ));

    let fits = "document.querySelectorAll('details').forEach(it => it.open = true); \
        [...document.querySelectorAll('td, dd, pre')].every(it => it.getBoundingClientRect().right <= innerWidth)";
    let paper = "getComputedStyle(document.body).backgroundColor";
    for (width, scheme, colour) in
        [(360, "light", "255"), (360, "dark", "20"), (1280, "light", "255"), (1280, "dark", "20")]
    {
        browser.looks(width, scheme);
        for page in ["", "jobs/1", "jobs/2", "compare?job=2&job=1", "history"] {
            browser.open(&format!("{url}/{page}"));
            assert!(
                page.starts_with("compare")
                    || browser.value("document.body.scrollHeight").as_u64().unwrap() < 4000,
                "{page} at {width}"
            );
            assert_eq!(browser.value(fits), true, "{page} at {width}");
            assert!(browser.value(paper).as_str().unwrap().starts_with(&format!("rgb({colour},")));
        }
    }
    browser.open(&format!("{url}/jobs/2"));
    let firsts = browser.value(
        "['td', 'figcaption'].map(tag => document.querySelector(tag).textContent.split(':')[0])",
    );
    assert_eq!(firsts, json!(vec!["a rather long name, number 0"; 2]));
    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&url);
    assert_eq!(browser.value(LISTED), "2,1");
    assert!(browser.open(&format!("{url}/jobs/1")).contains("arm two is worse by 100%"));
    for (page, way_on) in [
        ("jobs/9", "See all jobs"),
        ("jobs/x", "See all jobs"),
        ("nothing", "See all jobs"),
        ("before/1", "Newest jobs"),
    ] {
        assert!(browser.open(&format!("{url}/{page}")).contains(way_on), "{page}");
    }
}

#[test]
fn live_page_keeps_a_selection_and_goes_on_after_a_download() {
    let fleet = Fleet::new();
    let url = fleet.coordinator().says("web pages at ");
    let spec = two_arms(&step("SELECT 1", ""));
    fleet.submit(&spec, "--on any");
    let export = fleet.user("export 1").finish().exits(0).stdout;
    let browser = &mut Browser::new(&fleet.sandbox);
    browser.open(&url);
    browser.value("document.querySelector('[type=checkbox]').click(); getSelection().selectAllChildren(document.querySelector('h2'))");
    fleet.submit(&spec, "--on any");
    browser.waits_for(&format!("{LISTED} == '2,1'"));
    assert_eq!(
        browser.value(
            "[getSelection().toString(), document.querySelector(':checked[name=job]').value]"
        ),
        json!(["Queue", "1"])
    );

    browser.open(&format!("{url}/jobs/1"));
    browser.value("document.querySelector('[download]').click()");
    wait_until("the download", || {
        fleet.sandbox.path("downloads/pgduel-1-report.txt").exists().then_some(())
    });
    fleet.user("cancel 1").finish().exits(0);
    browser.waits_for("document.querySelector('h1').innerText.includes('cancelled')");

    let other = Fleet::new();
    other.sandbox.write("job.jsonl", export).pgduel("import job.jsonl --dir hub").exits(0);
    let page = browser.open(&format!("{}/jobs/1", other.coordinator().says("web pages at ")));
    assert!(
        page.contains("imported before its end")
            && !page.contains("<script")
            && !page.contains("Progress"),
        "{page}"
    );
}

#[test]
fn live_page_stays_true_under_a_selection_and_across_a_restart() {
    let mut fleet = Fleet::new();
    let url = fleet.coordinator().says("web pages at ");
    let spec = |name: &str| format!("name = '{name}'\n{}", two_arms(&step("SELECT 1", "")));
    fleet.submit(&spec("first"), "--on any");
    let browser = &mut Browser::new(&fleet.sandbox);
    browser.open(&url);
    browser
        .value("getSelection().selectAllChildren(document.querySelector('[type=checkbox] + a'))");
    fleet.submit(&spec("second"), "--on any");
    fleet.user("cancel 1").finish().exits(0);
    let rows = "[...document.querySelectorAll('[type=checkbox] + a')]\
        .map(it => [it.pathname, it.text, it.closest('tr').cells[1].textContent].join(' ')).join()";
    browser.waits_for(&format!("{rows} == '/jobs/2 2 second queued,/jobs/1 1 first cancelled'"));
    assert_eq!(browser.value("getSelection().toString()"), "1 first");

    browser.open(&format!("{url}/jobs/2"));
    browser.value("for (const it of document.querySelectorAll('details')) it.open = !it.open");
    let open = "[...document.querySelectorAll('details[open] > summary')].map(it => it.innerText)";
    let unfolded = browser.value(open);
    assert_eq!(unfolded, json!(["The spec"]));
    browser.value("getSelection().selectAllChildren(document.querySelector('main'))");
    fleet.stop_coordinator(nix::sys::signal::Signal::SIGKILL);
    browser.waits_for("document.body.innerText.includes('does not answer')");
    fleet.pages = url.trim_start_matches("http://").to_owned();
    fleet.start_coordinator();
    fleet.user("cancel 2").finish().exits(0);
    browser.waits_for("/job 2, cancelled/.test(document.body.innerText) && !/does not answer|Progress/.test(document.body.innerText)");
    assert_eq!(browser.value(open), unfolded);
}

#[test]
fn comparing_jobs_on_other_versions_draws_a_warning() {
    let sandbox = Sandbox::new();
    // The same server under another version's banner.
    let banner = "[ \"$1\" = --version ] && exec echo 'postgres (PostgreSQL) 12.99'";
    sandbox.altered_installation(
        "other",
        "postgres",
        &format!("{banner}\nexec {}/bin/postgres \"$@\"", installation()),
    );
    for base in [installation(), sandbox.path("other").display().to_string()] {
        sandbox.run(&step("SELECT 1", ""), &format!("--base {base} --pairs 1"));
    }
    let coordinator =
        sandbox.start("coordinator --listen 127.0.0.1:0 --http localhost:0 --http-open");
    let url = coordinator.says("web pages at ");
    let page =
        Browser::new(&sandbox).open(&format!("{}/compare?job=2&job=1", url.trim_end_matches('/')));
    assert!(page.contains("In job 2, arm base has version 12.99, where in job 1"), "{page}");
}
