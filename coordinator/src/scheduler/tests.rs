use super::*;

const LEASE: Duration = Duration::from_secs(60);

fn job(id: u64, selectors: &[&str]) -> Job {
    Job {
        is_background: false,
        id: JobId(id),
        uid: Digest::of_value(&id),
        name: "job".into(),
        submitter: "user".into(),
        submitted_at: 0,
        plan: Digest::of("plan"),
        seed: 0,
        origin: Origin::Submit,
        tasks: selectors.iter().map(|selector| Task::new(selector.parse().unwrap())).collect(),
    }
}

/// Agents whose names start with `m` are Macs.
fn labels(name: &str) -> Labels {
    let os = if name.starts_with('m') { "macos" } else { "linux" };
    [("name".into(), name.into()), ("os".into(), os.into())].into()
}

fn connected(name: &str, holding: Option<Lease>) -> Input {
    Input::Connected {
        agent: name.into(),
        labels: labels(name),
        host_id: Digest::of(name),
        holding,
    }
}

fn lease(job: u64, task: u32, attempt: u32) -> Lease {
    Lease { job: JobId(job), task, attempt }
}

/// A scheduler with a store and agents that do as they are told.
struct World {
    scheduler: Scheduler,
    now: Duration,
    stored: BTreeMap<JobId, Job>,
    held: BTreeMap<String, Lease>,
}

impl World {
    fn with(agents: &[&str]) -> Self {
        let scheduler = Scheduler::new(LEASE, Vec::new());
        let mut world =
            Self { scheduler, now: Duration::ZERO, stored: BTreeMap::new(), held: BTreeMap::new() };
        agents.iter().for_each(|name| world.connect(name));
        world
    }

    fn handle(&mut self, input: Input) {
        if let Input::Submit(job) = &input {
            self.stored.insert(job.id, job.clone());
        }
        let is_resume = matches!(input, Input::Resume(_));
        let mut released = Vec::new();
        for effect in self.scheduler.handle(input, self.now) {
            match effect {
                Effect::Save { job, index, task } => {
                    let stored = &mut self.stored.get_mut(&job).unwrap().tasks[index as usize];
                    let may_change =
                        !stored.state.is_final() || is_resume && stored.state != State::Done;
                    assert!(may_change || task.state == stored.state, "{stored:?} became {task:?}");
                    *stored = task;
                }
                Effect::Assign(name, lease) => {
                    let task = &self.stored[&lease.job].tasks[lease.task as usize];
                    assert_eq!(
                        task.attempts.len(),
                        lease.attempt as usize + 1,
                        "assigned before saved"
                    );
                    assert!(task.selector.matches(&labels(&name)));
                    assert_eq!(self.held.insert(name, lease), None, "two tasks on one host");
                }
                Effect::Release(name, _) => released.push(name),
                Effect::Stop(name, lease) => assert!(self.scheduler.holds(&name, lease)),
                Effect::Retire(job) => assert!(self.stored[&job].state().is_final()),
            }
        }
        for name in released {
            self.held.remove(&name);
            self.handle(Input::Ready(name));
        }
    }

    fn connect(&mut self, name: &str) {
        let holding = self.held.get(name).copied();
        self.handle(connected(name, holding));
        if holding.is_none() {
            self.handle(Input::Ready(name.into()));
        }
    }

    fn finish(&mut self, name: &str, outcome: Outcome) {
        let lease = self.held.remove(name).unwrap();
        if self.scheduler.holds(name, lease) {
            self.handle(Input::Ended(lease, outcome));
        }
        self.handle(Input::Ready(name.into()));
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.handle(Input::Tick);
    }

    fn state(&self, job: u64) -> State {
        self.stored[&JobId(job)].state()
    }

    fn check_invariants(&self) {
        for job in self.stored.values() {
            assert!(
                self.scheduler.jobs.get(&job.id).map_or(job.state().is_final(), |live| live == job)
            );
            let hosts: Vec<_> = job
                .tasks
                .iter()
                .filter_map(|task| task.attempts.last())
                .map(|a| &a.agent)
                .collect();
            assert!(
                hosts.iter().enumerate().all(|(at, host)| !hosts[..at].contains(host)),
                "{job:?}"
            );
            for task in &job.tasks {
                assert!(task.failures <= MAX_FAILURES);
                assert!(task.attempts.iter().rev().skip(1).all(|attempt| !attempt.open));
                assert!(task.state != State::Running || task.attempts.last().unwrap().open);
            }
            // A lone task has no rival within its job, so it never waits beside a ready agent.
            if let [task @ Task { state: State::Queued, .. }] = &job.tasks[..]
                && task.attempts.is_empty()
            {
                let agents = &self.scheduler.agents;
                assert!(
                    !agents
                        .values()
                        .any(|agent| agent.ready && task.selector.matches(&agent.labels))
                );
            }
        }
    }
}

#[test]
fn first_come_is_first_served_and_an_unmatched_task_holds_up_no_one() {
    let mut world = World::with(&["a"]);
    for (id, selector) in [(1, "os=macos"), (2, "any"), (3, "any"), (4, "name=a")] {
        world.handle(Input::Submit(job(id, &[selector])));
    }
    for id in 2..=4 {
        assert_eq!(world.held["a"], lease(id, 0, 0));
        world.finish("a", Outcome::Done);
    }
    assert_eq!(
        world.scheduler.why_waiting(JobId(1), 0).unwrap(),
        "no connected agent matches os=macos"
    );
}

#[test]
fn task_for_any_host_says_why_it_waits() {
    for (agents, reason) in
        [(&[][..], "no agent is connected"), (&["a"], "every agent has another task of this job")]
    {
        let mut world = World::with(agents);
        world.handle(Input::Submit(job(1, &["any", "any"])));
        assert_eq!(world.scheduler.why_waiting(JobId(1), 1).unwrap(), reason);
    }
}

#[test]
fn any_does_not_take_the_only_mac() {
    let mut world = World::with(&["mac", "z"]);
    world.handle(Input::Submit(job(1, &["name=z"])));
    world.handle(Input::Submit(job(2, &["any", "os=macos"])));
    assert_eq!(world.held["mac"], lease(2, 1, 0));
    world.finish("mac", Outcome::Done);
    assert!(!world.held.contains_key("mac"));
    world.finish("z", Outcome::Done);
    assert_eq!(world.held["z"], lease(2, 0, 0));
}

#[test]
fn tasks_make_room_for_each_other_among_ready_agents() {
    let mut world = World::with(&["a", "b", "c"]);
    for (name, label) in [("a", "x"), ("c", "x"), ("a", "y"), ("b", "y")] {
        world.scheduler.agents.get_mut(name).unwrap().labels.insert(label.into(), "1".into());
    }
    world.handle(Input::Submit(job(1, &["name=b"])));
    assert_eq!(
        world.scheduler.placements(&job(2, &["x=1", "y=1"])),
        [(1, "a".into()), (0, "c".into())]
    );
}

#[test]
fn task_moves_on_only_when_its_lease_has_run_out() {
    let mut world = World::with(&["a", "b"]);
    world.handle(Input::Submit(job(1, &["any"])));
    world.handle(Input::Disconnected("a".into()));
    world.wait(LEASE / 2);
    assert!(!world.held.contains_key("b"));
    world.wait(LEASE / 2);
    assert_eq!(world.held["b"], lease(1, 0, 1));
    world.connect("a");
    assert!(!world.held.contains_key("a") && !world.scheduler.holds("a", lease(1, 0, 0)));
}

#[test]
fn late_agent_keeps_a_task_that_no_one_else_took() {
    let mut world = World::with(&["a"]);
    world.handle(Input::Submit(job(1, &["any"])));
    for _ in 0..2 * MAX_FAILURES {
        world.handle(Input::Disconnected("a".into()));
        world.wait(LEASE);
        assert_eq!(world.state(1), State::Queued);
        world.connect("a");
    }
    assert_eq!(world.held["a"], lease(1, 0, 0));
    world.finish("a", Outcome::Done);
    assert_eq!(world.state(1), State::Done);
}

#[test]
fn transient_failures_are_retried_a_bounded_number_of_times_and_others_never() {
    let mut world = World::with(&["a"]);
    world.handle(Input::Submit(job(1, &["any"])));
    for attempt in 0..MAX_FAILURES {
        assert_eq!(world.held["a"], lease(1, 0, attempt));
        world.finish("a", Outcome::Interrupted("flaky".into()));
    }
    assert_eq!(world.stored[&JobId(1)].error(), Some("gave up after 3 attempts: flaky"));
    world.handle(Input::Submit(job(2, &["any"])));
    world.finish("a", Outcome::Failed("does not compile".into()));
    assert_eq!((world.state(2), world.held.len()), (State::Failed, 0));
}

#[test]
fn run_and_fleet_never_take_each_others_jobs() {
    let mut world = World::with(&[LOCAL_AGENT]);
    world.handle(Input::Submit(job(1, &["any"])));
    world.handle(Input::Submit(Job { origin: Origin::Run, ..job(2, &["any"]) }));
    assert_eq!(world.held[LOCAL_AGENT], lease(2, 0, 0));
    world.handle(Input::Disconnected(LOCAL_AGENT.into()));
    assert_eq!((world.state(1), world.state(2)), (State::Queued, State::Failed));
}

#[test]
fn random_histories_keep_the_invariants_and_drain() {
    const AGENTS: [&str; 4] = ["a", "b", "c", "mac"];
    const REQUESTS: [&[&str]; 5] =
        [&["any"], &["os=macos"], &["name=b"], &["any", "os=macos"], &["os=linux", "name=a"]];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = World::with(&[]);
        for _ in 0..200 {
            let name = random.choice(AGENTS).unwrap();
            let is_connected = world.scheduler.agents.contains_key(name);
            let some_job = random.choice(world.stored.values()).cloned();
            match (random.u8(..10), some_job) {
                (0, _) => world.handle(Input::Submit(job(
                    world.stored.len() as u64 + 1,
                    random.choice(REQUESTS).unwrap(),
                ))),
                (1, Some(job)) if random.bool() => world.handle(Input::Cancel(job.id)),
                (1, Some(job)) => world.handle(Input::Resume(job)),
                (2, _) => world.wait(LEASE * random.u32(..3) / 2),
                (3, _) => {
                    world.handle(Input::Disconnected(name.into()));
                    world.held.retain(|holder, _| holder != name || random.bool());
                }
                (4, _) if random.u8(..5) == 0 => {
                    world.scheduler =
                        Scheduler::new(LEASE, world.stored.values().cloned().collect())
                }
                _ if !is_connected => world.connect(name),
                _ if world.held.contains_key(name) => {
                    let outcomes = [
                        Outcome::Done,
                        Outcome::Stopped,
                        Outcome::Failed("x".into()),
                        Outcome::Interrupted("x".into()),
                    ];
                    world.finish(name, random.choice(outcomes).unwrap());
                }
                _ => {}
            }
            world.check_invariants();
        }
        AGENTS.iter().for_each(|name| world.connect(name));
        while let Some(name) = world.held.keys().next().cloned() {
            world.finish(&name, Outcome::Done);
        }
        assert!(
            world.stored.values().all(|job| job.state().is_final()),
            "seed {seed}: {:#?}",
            world.scheduler.jobs
        );
    }
}

#[test]
fn sick_host_loses_no_job_and_rests_while_another_can_work() {
    let mut world = World::with(&["a", "b"]);
    let fail_on_a = |world: &mut World| {
        let lease = world.held.remove("a").unwrap();
        world.handle(Input::HostFailed(lease, "cc is broken".into()));
        world.handle(Input::Ready("a".into()));
    };
    (1..=10).for_each(|id| world.handle(Input::Submit(job(id, &["any"]))));
    fail_on_a(&mut world);
    assert!(!world.held.contains_key("a"));
    assert!(world.scheduler.trouble("a", world.now).unwrap().contains("cc is broken"));
    world.wait(Duration::from_secs(31));
    fail_on_a(&mut world);
    (1..=10).for_each(|_| world.finish("b", Outcome::Done));
    assert!(
        world.stored.values().all(|job| job.state() == State::Done && job.tasks[0].failures == 0)
    );

    // Where no other will do, it gets the task at once, and the job fails.
    world.handle(Input::Submit(job(11, &["name=a"])));
    fail_on_a(&mut world);
    assert_eq!(world.state(11), State::Failed);
}

#[test]
fn task_fails_once_a_sibling_has_taken_the_last_healthy_host() {
    let mut world = World::with(&["b"]);
    world.handle(Input::Submit(job(1, &["any"])));
    world.connect("mac");
    world.handle(Input::Submit(job(2, &["any", "os=linux"])));
    let lease = world.held.remove("mac").unwrap();
    world.handle(Input::HostFailed(lease, "cc is broken".into()));
    (0..2).for_each(|_| world.finish("b", Outcome::Done));
    assert_eq!(world.state(2), State::Failed);
}

#[test]
fn background_job_waits_for_later_ones() {
    let mut world = World::with(&[]);
    world.handle(Input::Submit(Job { is_background: true, ..job(1, &["any"]) }));
    world.handle(Input::Submit(job(2, &["any"])));
    world.connect("a");
    assert_eq!([1, 2].map(|job| world.state(job)), [State::Queued, State::Running]);
}
