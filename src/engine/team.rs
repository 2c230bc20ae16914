//! Lets several jobs share out the points of a run while it goes on. They may be the jobs of `--jobs`, Slurm jobs that
//! share a search, or both.
//!
//! The jobs communicate only through their journals. Each follows all of them, and claims a point by declaring it in
//! its own, under a lock. Claims bind only the jobs that were started together, so a later invocation starts with none.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::host::lock::{self, Lock};
use crate::host::{disk, signals};
use crate::model::{Error, Key, Phase, PointRecord, Record, Result, SamplingEnd, Status, TeamInfo, device_name};
use crate::results::journal::{self, Follower, History};

/// A job's place in its team.
#[derive(Debug, Clone)]
pub struct Member {
    pub info: TeamInfo,
    /// Counted from 0.
    pub index: usize,
    /// The number of jobs in the team.
    pub size: usize,
    /// Whether it includes other Slurm jobs.
    pub spans_nodes: bool,
}

impl Member {
    /// The only job of a run that goes on without `--jobs`. The whole machine is one more device beside those of the
    /// earlier jobs, so the rules of a team apply to it.
    pub fn alone() -> Self {
        let info = TeamInfo { id: Key(rand::random()), device: String::new() };
        Self { info, index: 0, size: 1, spans_nodes: false }
    }

    /// The indices of `count` items, from a start that spreads the jobs evenly over them, and round to the beginning.
    pub fn rotation(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let start = self.index * count / self.size;
        (start..count).chain(0..start)
    }
}

/// What one job knows of its team.
pub struct Team {
    pub member: Member,
    folder: PathBuf,
    /// The job's own journal.
    journal: PathBuf,
    follower: Follower,
    /// In a search, every declaration of a point, by any invocation and in the order read.
    declared: Option<Vec<PointRecord>>,
    /// The journal of the job that has claimed each point.
    claims: HashMap<Key, PathBuf>,
    /// The first end of each point's exploration by a job of this team.
    endings: HashMap<Key, Ending>,
    /// The points that this process has claimed. It doesn't claim one twice, even if that is still unfinished.
    attempted: HashSet<Key>,
    /// Whether this job's helpers have ended, so that their claims have passed to it.
    has_taken_over: bool,
}

struct Ending {
    device: String,
    /// Why the point failed, if it did.
    failure: Option<String>,
}

impl Team {
    pub fn new(member: Member, folder: &Path, journal: &Path, is_search: bool) -> Self {
        Self {
            member,
            folder: folder.into(),
            journal: journal.into(),
            follower: Follower::default(),
            declared: is_search.then(Vec::new),
            claims: HashMap::new(),
            endings: HashMap::new(),
            attempted: HashSet::new(),
            has_taken_over: false,
        }
    }

    /// Reads what the jobs have written since the last call, this one included, and adds it to `history`.
    pub fn catch_up(&mut self, history: &mut History) -> Result<()> {
        let Self { member, folder, follower, declared, claims, endings, .. } = self;
        let mut broken_device = None;
        follower.catch_up(folder, history, |journal, start, record| {
            let team = start.and_then(|start| Some((start.invocation, start.team.as_ref()?)));
            let team = team.filter(|(_, team)| team.id == member.info.id);
            match (record, team) {
                (Record::Point(point), _) => {
                    if team.is_some_and(|(invocation, _)| invocation == point.invocation) {
                        claims.insert(point.key, journal.into());
                    }
                    declared.iter_mut().for_each(|declared| declared.push(point.clone()));
                }
                (Record::End(SamplingEnd { key, phase: Phase::Explore, failure, .. }), Some((_, team)))
                    if failure.as_ref().is_none_or(|failure| failure.status != Status::Lost) =>
                {
                    let ending = Ending { device: team.device.clone(), failure: failure.clone().map(|it| it.reason) };
                    broken_device = broken_device.take().or_else(|| contradiction(endings.get(key)?, &ending));
                    endings.entry(*key).or_insert(ending);
                }
                _ => {}
            }
        })?;
        broken_device.map_or(Ok(()), Err)
    }

    /// Blocks until no other job is claiming points. Dropping the guard lets them.
    pub fn lock(&self) -> Result<Lock> {
        // NFS passes on the lock of a file that is open for writing, but not that of a folder.
        let path = self.folder.join("scratch/claims.lock");
        disk::create_folder(&self.folder.join("scratch"))?;
        let file = File::options().append(true).create(true).open(&path).map_err(|it| Error::unwritable(&path, it))?;
        loop {
            match lock::try_acquire(&file, &path)? {
                Some(lock) => return Ok(lock),
                None => signals::sleep(Duration::from_millis(1))?,
            }
        }
    }

    pub fn declared(&self) -> &[PointRecord] {
        self.declared.as_deref().unwrap_or_default()
    }

    pub fn is_claimed(&self, key: Key) -> bool {
        self.claims.contains_key(&key)
    }

    /// Whether this job may claim a point. A Slurm job that was requeued finds claims of its own.
    pub fn is_open(&self, key: Key) -> bool {
        let is_own = |owner: &PathBuf| *owner == self.journal || (self.has_taken_over && self.leads(owner));
        !self.attempted.contains(&key) && self.claims.get(&key).is_none_or(is_own)
    }

    /// Whether this job must declare a point that it has learnt of, so that the results include it. A part's first job
    /// does that for all but the points which another part has claimed.
    pub fn must_declare(&self, key: Key) -> bool {
        self.leads(self.claims.get(&key).unwrap_or(&self.journal))
    }

    /// Whether this is the first job of the part that a journal belongs to.
    fn leads(&self, journal: &Path) -> bool {
        journal::main_journal(journal) == self.journal
    }

    /// The device of the job of this team that first ended a point's exploration, if any has.
    pub fn ended_on(&self, key: Key) -> Option<&str> {
        self.endings.get(&key).map(|ending| ending.device.as_str())
    }

    pub fn note_attempt(&mut self, key: Key) {
        self.attempted.insert(key);
    }

    /// Lets this job claim what its helpers have left unfinished. They must have ended.
    pub fn take_over(&mut self) {
        self.has_taken_over = true;
        self.attempted.clear();
    }
}

/// The error for a point that fails on one device and works on another. Only a baseline is measured on several. A broken
/// device fails its points quickly, so it would otherwise take most of them out of the results.
fn contradiction(first: &Ending, second: &Ending) -> Option<Error> {
    let (broken, working) = if first.failure.is_some() { (first, second) } else { (second, first) };
    let reason = broken.failure.as_ref().filter(|_| working.failure.is_none() && working.device != broken.device)?;
    let message = format!(
        "the baseline works on {}, but fails on {}: {reason}",
        device_name(&working.device),
        device_name(&broken.device)
    );
    Some(Error::machine(message).help("mend that device or leave it out, and go on with `--resume --retry-failed`"))
}
