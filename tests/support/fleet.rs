//! A coordinator process with an enrolled user, and agents for it.

use super::{Running, Sandbox, read, wait_until};
use nix::sys::signal::Signal;
use pgduel_proto::{Connection, Credentials};
use serde_json::Value;

pub(crate) struct Fleet {
    // Declared first, so that it ends before its folder goes.
    coordinator: Option<Running>,
    pub sandbox: Sandbox,
    pub address: String,
    /// Where the next coordinator is to serve the web pages.
    pub pages: String,
    lease: &'static str,
}

impl Fleet {
    pub(crate) fn new() -> Self {
        Self::start(Sandbox::new(), "10m")
    }

    pub(crate) fn start(sandbox: Sandbox, lease: &'static str) -> Self {
        let [address, pages] = ["127.0.0.1:0", "localhost:0"].map(String::from);
        let mut fleet = Self { coordinator: None, sandbox, address, pages, lease };
        fleet.start_coordinator();
        fleet.enroll("user", "me", &fleet.address);
        fleet
    }

    pub(crate) fn start_coordinator(&mut self) {
        let coordinator = self.sandbox.start(&format!(
            "coordinator --dir hub --listen {} --lease {} --http {} --http-open",
            self.address, self.lease, self.pages
        ));
        self.address = coordinator.says("listening on ");
        self.coordinator = Some(coordinator);
    }

    pub(crate) fn coordinator(&self) -> &Running {
        self.coordinator.as_ref().unwrap()
    }

    pub(crate) fn stop_coordinator(&mut self, signal: Signal) {
        self.coordinator.take().unwrap().stop(signal);
    }

    /// Writes `NAME.key`.
    pub(crate) fn enroll(&self, role: &str, name: &str, address: &str) {
        self.sandbox
            .pgduel(&format!(
                "enroll {role} {name} --dir hub --url https://{address} --out {name}.key"
            ))
            .exits(0);
    }

    /// A connected agent, whose folder has its name. It is enrolled if need be.
    pub(crate) fn agent(&self, name: &str, options: &str) -> Running {
        if !self.sandbox.path(&format!("{name}.key")).exists() {
            self.enroll("agent", name, &self.address);
        }
        let agent =
            self.sandbox.start(&format!("agent --dir {name} --credentials {name}.key {options}"));
        agent.says("connected as");
        agent
    }

    /// Starts a command as the user.
    pub(crate) fn user(&self, words: &str) -> Running {
        self.sandbox.start(&format!("{words} --credentials me.key"))
    }

    pub(crate) fn json(&self, words: &str) -> Value {
        self.sandbox.json(&format!("{words} --credentials me.key"))
    }

    pub(crate) fn submit(&self, spec: &str, options: &str) -> String {
        self.sandbox.write("spec.toml", spec);
        self.json(&format!("submit spec.toml {options}"))["job"].as_str().unwrap().to_owned()
    }

    /// The job's report, once it satisfies `is_reached`.
    pub(crate) fn report_when(&self, job: &str, is_reached: impl Fn(&Value) -> bool) -> Value {
        wait_until("the job to get that far", || {
            Some(self.json(&format!("report {job}"))).filter(&is_reached)
        })
    }

    /// The report of a job that must end well.
    pub(crate) fn done(&self, job: &str) -> Value {
        self.json(&format!("watch {job}"))
    }

    /// gRPC with a party's credentials. It needs a runtime.
    pub(crate) fn connect(&self, name: &str) -> Connection {
        Connection::remote(
            &Credentials::parse(&read(self.sandbox.path(&format!("{name}.key")))).unwrap(),
        )
        .unwrap()
    }
}
