//! A real browser, driven through the DevTools protocol on a pipe. It can reach nothing but loopback.

use super::{Sandbox, required, wait_until};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

pub(crate) struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
}

impl Browser {
    pub(crate) fn new(sandbox: &Sandbox) -> Self {
        let mut child = Command::new("sh")
            .args([
                "-c",
                "exec \"$0\" \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1",
                &required("PGDUEL_TEST_BROWSER"),
            ])
            .args([
                "--headless",
                "--remote-debugging-pipe",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-sync",
            ])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
                "--no-proxy-server",
            ])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .args(nix::unistd::Uid::effective().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", sandbox.path("browser").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut browser = Self {
            replies: BufReader::new(child.stdout.take().unwrap()),
            child,
            session: None,
            calls: 0,
        };
        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        browser.session = Some(
            browser.call(
                "Target.attachToTarget",
                json!({ "targetId": target["targetId"], "flatten": true }),
            )["sessionId"]
                .take(),
        );
        browser.call(
            "Browser.setDownloadBehavior",
            json!({ "behavior": "allow", "downloadPath": sandbox.path("downloads") }),
        );
        browser
    }

    /// Null for a call that failed, as one does while a page is replaced.
    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": params });
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{message}\0").unwrap();
        let mut replies = (&mut self.replies)
            .split(0)
            .map(|reply| serde_json::from_slice::<Value>(&reply.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == self.calls).expect("the browser has ended")["result"]
            .take()
    }

    pub(crate) fn value(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }))["result"]["value"].take()
    }

    #[track_caller]
    pub(crate) fn waits_for(&mut self, condition: &str) {
        wait_until(condition, || {
            (self.value(&format!("document.readyState == 'complete' && !!({condition})")) == true)
                .then_some(())
        });
    }

    /// Returns the page as the browser has built it.
    pub(crate) fn open(&mut self, url: &str) -> String {
        self.value("window.isOld = true");
        self.call("Page.navigate", json!({ "url": url }));
        self.waits_for("!window.isOld");
        self.value("document.documentElement.outerHTML").as_str().unwrap().to_owned()
    }

    pub(crate) fn looks(&mut self, width: u32, scheme: &str) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false }),
        );
        self.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends when its pipe does.
        drop(self.child.stdin.take());
        self.child.wait().ok();
    }
}
