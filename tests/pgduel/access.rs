//! Who may do what, over real gRPC.

use crate::{fleet::quick_spec, support::*};
use pgduel_model::event::{Entry, Event, Host, Outcome};
use pgduel_proto::wire::{self, from_agent, to_agent};
use pgduel_proto::{Credentials, to_json};
use std::os::unix::fs::PermissionsExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status, Streaming};

/// An agent played by the test.
pub(crate) struct Link {
    pub sender: mpsc::UnboundedSender<wire::FromAgent>,
    inbound: Streaming<wire::ToAgent>,
}

impl Link {
    pub(crate) async fn open(fleet: &Fleet, name: &str) -> Result<Self, Status> {
        let (sender, outbound) = mpsc::unbounded_channel();
        let hello = wire::Hello {
            host_id: pgduel_model::Digest::of(name).into(),
            host_json: to_json(&Host::default()),
            ..Default::default()
        };
        sender.send(from_agent::Message::Hello(hello).into()).unwrap();
        let inbound = fleet
            .connect(name)
            .tasks()
            .link(UnboundedReceiverStream::new(outbound))
            .await?
            .into_inner();
        let mut link = Self { sender, inbound };
        link.next().await.map(|_| link)
    }

    async fn next(&mut self) -> Result<to_agent::Message, Status> {
        Ok(self.inbound.message().await?.unwrap().message.unwrap())
    }

    pub(crate) async fn take_task(&mut self) -> wire::Assignment {
        self.sender.send(from_agent::Message::Ready(wire::Empty {}).into()).unwrap();
        let Ok(to_agent::Message::Assign(assignment)) = self.next().await else {
            panic!("no assignment")
        };
        assignment
    }

    /// The sequence acknowledged, or `None` if the agent is told to let go.
    async fn report(
        &mut self,
        lease: Option<wire::Lease>,
        first_sequence: u64,
        events: &[Event],
    ) -> Result<Option<u64>, Status> {
        let entry = |event: &Event| to_json(&Entry::new(0, Default::default(), event.clone()));
        self.send(lease, first_sequence, events.iter().map(entry).collect()).await
    }

    pub(crate) async fn send(
        &mut self,
        lease: Option<wire::Lease>,
        first_sequence: u64,
        json: Vec<String>,
    ) -> Result<Option<u64>, Status> {
        self.sender
            .send(
                from_agent::Message::Entries(wire::Entries { lease, first_sequence, json }).into(),
            )
            .unwrap();
        Ok(match self.next().await? {
            to_agent::Message::Acknowledge(done) => Some(done.next_sequence),
            to_agent::Message::Release(_) => None,
            other => panic!("{other:?}"),
        })
    }
}

fn log(line: &str) -> Event {
    Event::Log(line.into())
}

fn code<T>(result: Result<T, Status>) -> Code {
    result.map_or_else(|status| status.code(), |_| Code::Ok)
}

#[tokio::test]
async fn resent_entry_is_stored_once_and_a_late_or_foreign_one_never() {
    let fleet = Fleet::new();
    ["a", "b"].into_iter().for_each(|name| fleet.enroll("agent", name, &fleet.address));
    let (mut holder, mut other) =
        (Link::open(&fleet, "a").await.unwrap(), Link::open(&fleet, "b").await.unwrap());
    let job = fleet.submit(&quick_spec(), "--on name=a");
    let wire::Assignment { lease, plan_sha256, .. } = holder.take_task().await;

    assert_eq!(other.report(lease, 0, &[log("foreign")]).await.unwrap(), None);
    let fetch = async |name| {
        code(
            fleet
                .connect(name)
                .tasks()
                .fetch(wire::FileRequest { sha256: plan_sha256.clone(), lease })
                .await,
        )
    };
    assert_eq!((fetch("a").await, fetch("b").await), (Code::Ok, Code::PermissionDenied));

    assert_eq!(holder.report(lease, 0, &[log("one"), log("two")]).await.unwrap(), Some(2));
    assert_eq!(holder.report(lease, 0, &[log("changed")]).await.unwrap(), Some(2));
    assert_eq!(
        holder
            .report(lease, 1, &[log("two"), Event::Ended(Outcome::Interrupted("x".into()))])
            .await
            .unwrap(),
        Some(3)
    );
    let retry = holder.take_task().await.lease;
    assert_eq!(holder.report(lease, 3, &[log("late")]).await.unwrap(), None);
    assert_eq!(code(holder.report(retry, 5, &[log("after a gap")]).await), Code::OutOfRange);
    assert_eq!(
        texts(&fleet.json(&format!("logs {job}")), "line"),
        ["one", "two", "interrupted: x"]
    );
}

#[tokio::test]
async fn each_role_is_kept_to_its_own_calls() {
    let fleet = Fleet::new();
    fleet.enroll("agent", "a", &fleet.address);
    fleet.submit(&quick_spec(), "--on any");
    let (mut agent, mut user, job) =
        (fleet.connect("a").jobs(), fleet.connect("me").jobs(), wire::JobRef { job: 1 });
    let party = || wire::PartyRef { role: "user".into(), name: "me".into() };
    let refusals = [
        code(agent.submit(wire::SubmitRequest::default()).await),
        code(agent.cancel(job).await),
        code(agent.resume(job).await),
        code(agent.get(job).await),
        code(agent.watch(job).await),
        code(agent.list(wire::ListRequest::default()).await),
        code(agent.agents(wire::Empty {}).await),
        code(agent.missing(wire::Digests::default()).await),
        code(agent.download(wire::FileRequest::default()).await),
        code(agent.upload(tokio_stream::empty()).await),
        code(agent.import(tokio_stream::empty()).await),
        code(user.enroll(party()).await),
        code(user.revoke(party()).await),
        code(user.submit(wire::SubmitRequest { local: true, ..Default::default() }).await),
        code(Link::open(&fleet, "me").await),
    ];
    assert_eq!(refusals, [Code::PermissionDenied; 15]);
    fleet
        .sandbox
        .pgduel("jobs --credentials a.key")
        .exits(1)
        .says("needs those from `pgduel enroll user`");
}

#[tokio::test]
async fn names_and_sizes_from_the_wire_are_checked() {
    let fleet = Fleet::new();
    let mut user = fleet.connect("me").jobs();
    let escape = wire::FileRequest { sha256: "../format".into(), lease: None };
    assert_eq!(code(user.download(escape).await), Code::InvalidArgument);
    for (sha256, size, refusal) in [
        ("../x".into(), 1, Code::InvalidArgument),
        ("0".repeat(64), 65 << 30, Code::InvalidArgument),
        ("0".repeat(64), 1, Code::DataLoss),
    ] {
        assert_eq!(
            code(
                user.upload(tokio_stream::once(wire::Chunk { sha256, size, data: vec![1] })).await
            ),
            refusal
        );
    }
    assert_eq!(fleet.sandbox.shell("ls hub/store/files"), "");
    fleet
        .sandbox
        .pgduel("enroll agent ../x --dir hub --url localhost:1 --out x.key")
        .exits(2)
        .says("not a valid name");
}

/// gRPC that trusts the coordinator, but shows no certificate unless `identity` names a file.
async fn bare_client(
    fleet: &Fleet,
    identity: Option<String>,
) -> wire::jobs_client::JobsClient<tonic::transport::Channel> {
    let bundle = read(fleet.sandbox.path("me.key"));
    let mut tls = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(bundle))
        .domain_name("localhost");
    if let Some(bundle) = identity {
        tls = tls.identity(tonic::transport::Identity::from_pem(&bundle, &bundle));
    }
    let endpoint = Endpoint::from_shared(format!("https://{}", fleet.address)).unwrap();
    wire::jobs_client::JobsClient::new(endpoint.tls_config(tls).unwrap().connect_lazy())
}

#[tokio::test]
async fn strangers_get_nothing_and_another_protocol_gets_a_clear_message() {
    let (fleet, strangers) = (Fleet::new(), Fleet::new());
    let bundle = |fleet: &Fleet| Some(read(fleet.sandbox.path("me.key")));
    let list = async |identity| {
        bare_client(&fleet, identity).await.list(wire::ListRequest::default()).await.is_ok()
    };
    assert_eq!(
        [list(bundle(&fleet)).await, list(bundle(&strangers)).await, list(None).await],
        [true, false, false]
    );
    let plain = Endpoint::from_shared(format!("http://{}", fleet.address)).unwrap().connect_lazy();
    assert!(
        wire::jobs_client::JobsClient::new(plain).list(wire::ListRequest::default()).await.is_err()
    );

    strangers.enroll("agent", "lost", &fleet.address);
    strangers
        .sandbox
        .pgduel("agent --credentials lost.key")
        .exits(1)
        .says("not from the coordinator at their URL");

    for theirs in ["1", "99"] {
        let mut request = Request::new(wire::ListRequest::default());
        request.metadata_mut().insert("pgduel-protocol", theirs.parse().unwrap());
        let refusal = bare_client(&fleet, bundle(&fleet)).await.list(request).await.unwrap_err();
        let expected = format!(
            "speaks protocol {theirs}, and the coordinator speaks protocol 4. Install the same"
        );
        assert!(refusal.message().contains(&expected), "{refusal}");
    }
}

#[test]
fn credentials_are_private_single_and_revocable() {
    let fleet = Fleet::new();
    let sandbox = &fleet.sandbox;
    let agent = fleet.agent("a", "");
    assert_eq!(sandbox.path("a.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Credentials::parse(&read(sandbox.path("a.key"))).unwrap().name, "a");
    sandbox
        .pgduel("enroll agent a --dir hub --url localhost:1 --out again.key")
        .exits(2)
        .says("already enrolled");
    sandbox
        .pgduel("enroll agent b --dir hub --url localhost:1 --out a.key")
        .exits(2)
        .says("holds something else");
    sandbox
        .pgduel("agent --credentials a.key --dir elsewhere")
        .exits(1)
        .says("already connected from elsewhere");
    sandbox.pgduel("agent --credentials a.key --dir a").exits(1).says("already running");
    assert_eq!(texts(&fleet.json("agents"), "state"), ["idle"]);

    let watcher = fleet.user(&format!("watch {}", fleet.submit(&quick_spec(), "--on name=nobody")));
    watcher.says("waiting");
    for (party, process) in [("agent a", agent), ("user me", watcher)] {
        sandbox.pgduel(&format!("revoke {party} --dir hub")).exits(0);
        process.finish().exits(1).says("revoked");
    }
    sandbox.shell("cp me.key old.key");
    fleet.enroll("user", "me", &fleet.address);
    fleet.user("jobs").finish().exits(0);
    sandbox.pgduel("jobs --credentials old.key").exits(1).says("revoked");
}
