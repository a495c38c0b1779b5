//! Keeps servers and their clients on the same cores in every sample.

use super::{OtherLoad, allowed_cores, children, set_cores, topology::Topology};
use anyhow::{Result, anyhow, ensure};
use nix::{errno::Errno, unistd::Pid};
use pgduel_model::{CoreList, Cores};

const THIS_THREAD: Pid = Pid::from_raw(0);

fn here() -> Option<Topology<'static>> {
    Some(Topology { sys: "/sys".as_ref(), allowed: allowed_cores()? })
}

/// The cores that the user has set, if any. A side that is not named gets those that the other leaves.
pub fn given_cores(server: &Option<CoreList>, client: &Option<CoreList>) -> Result<Option<Cores>> {
    let Some(named) = server.as_ref().or(client.as_ref()) else { return Ok(None) };
    let here = here().ok_or_else(|| anyhow!("this system cannot pin a process to cores"))?;
    let side = |option: &str, list: &Option<CoreList>| {
        let list = list.clone().unwrap_or_else(|| here.rest(named));
        ensure!(
            list.0.is_subset(&here.allowed.0),
            "{option} is {list}, but pgduel may use only {}",
            here.allowed
        );
        Ok(list)
    };
    Ok(Some(Cores {
        server: side("--server-cores", server)?,
        client: side("--client-cores", client)?,
    }))
}

/// The cores for a server and for its client, among some or all, where the system can pin.
pub(crate) fn split_cores(among: Option<CoreList>) -> Option<Cores> {
    here().map(|here| Topology { allowed: among.unwrap_or(here.allowed), ..here }.split())
}

/// For a backend and its client together.
pub(crate) fn one_core() -> Option<Cores> {
    here()?.one_each(None).map(|it| Cores { client: it.server.clone(), ..it })
}

/// Those on which no other program is busy, and those on which one is. Call it while pgduel itself is idle.
pub(crate) fn quiet_cores() -> [CoreList; 2] {
    let cores = allowed_cores().unwrap_or_default().0.into_iter();
    let watches: Vec<_> =
        cores.map(|core| (core, OtherLoad::on(Some(CoreList([core].into()))))).collect();
    std::thread::sleep(std::time::Duration::from_millis(500));
    let loads = watches.into_iter().map(|(core, watch)| (core, watch.notable()));
    let (quiet, busy): (Vec<_>, Vec<_>) = loads.partition(|(_, load)| load.is_none());
    [quiet, busy].map(|cores| cores.into_iter().map(|(core, _)| core).collect())
}

/// In a container, root may lack the right to pin another user's process.
pub(crate) fn may_pin(pid: Pid) -> bool {
    allowed_cores().is_some_and(|allowed| set_cores(pid, &allowed).is_ok())
}

/// While this lives, some processes and their children keep to the server's cores. The calling
/// thread, and the programs that it starts, keep to the client's.
pub(crate) struct Pinned {
    allowed: CoreList,
    parents: Vec<Pid>,
}

impl Pinned {
    pub(crate) fn new(parents: Vec<Pid>, cores: Option<&Cores>) -> Result<Option<Self>> {
        let Some((cores, allowed)) = cores.zip(allowed_cores()) else { return Ok(None) };
        let pinned = Self { allowed, parents };
        pinned.move_to(&cores.server, &cores.client).map_err(|error| {
            anyhow!("cannot pin a server to cores ({error}); try --method alternate, without setting cores")
        })?;
        Ok(Some(pinned))
    }

    /// The calling thread takes the server's cores too, for a server that it starts inherits them.
    /// The servers are not moved back, since their ids may be those of others by then.
    pub(crate) fn across_a_restart(
        servers: Vec<Pid>,
        cores: Option<&Cores>,
    ) -> Result<Option<Self>> {
        let both = cores.map(|it| Cores { server: it.server.clone(), client: it.server.clone() });
        let mut pinned = Self::new(servers, both.as_ref())?;
        pinned.iter_mut().for_each(|it| it.parents.clear());
        Ok(pinned)
    }

    /// The backends share one core: of the server's, if the user has set those.
    pub(crate) fn to_one_core(backends: Vec<Pid>, given: Option<&Cores>) -> Result<Option<Self>> {
        Self::new(backends, here().and_then(|here| here.one_each(given)).as_ref())
    }

    fn move_to(&self, server: &CoreList, client: &CoreList) -> nix::Result<()> {
        set_cores(THIS_THREAD, client)?;
        // One that has died shows on its connection.
        let pin = |pid| {
            set_cores(pid, server).or_else(|it| if it == Errno::ESRCH { Ok(()) } else { Err(it) })
        };
        self.parents.iter().try_for_each(|parent| {
            pin(*parent).and_then(|()| children(*parent).into_iter().try_for_each(pin))
        })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.move_to(&self.allowed, &self.allowed).ok();
    }
}
