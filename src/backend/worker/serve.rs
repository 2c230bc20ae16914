//! The worker's side of the protocol, for runner's built-in workers.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::protocol::{ADDRESS_VARIABLE, Hello, Numbered, Reply, Request, TOKEN_VARIABLE, VERSION};
use crate::model::{Failure, Metrics, Status};

/// What a built-in worker does with the requests that [`serve`] receives.
pub trait WorkerService {
    /// What the backend sends in a `prepare` request.
    type Settings: DeserializeOwned;
    /// The state of a prepared point. It is dropped when the point is released.
    type Point;

    fn prepare(&mut self, settings: Self::Settings) -> Result<Self::Point, Failure>;

    /// Takes one sample. The last two arguments are `SampleRequest::warmup` and `SampleRequest::cutoff`.
    fn sample(&mut self, _: &mut Self::Point, _: bool, _: Option<Duration>) -> Result<WorkerReading, Failure> {
        Err(Failure::failed("this worker takes no samples"))
    }
}

/// The result of one sample, which is sent as a `reading` reply.
#[derive(Default)]
pub struct WorkerReading {
    pub metrics: Metrics,
    pub iterations: u64,
    pub labels: indexmap::IndexMap<String, String>,
    pub warnings: Vec<String>,
}

/// Connects to runner, and answers requests until runner closes the socket.
pub fn serve<S: WorkerService>(mut service: S) -> Result<(), Failure> {
    let variable = |name| {
        std::env::var(name).map_err(|_| Failure::failed(format!("{name} is not set: workers are started by runner")))
    };
    let addresses = variable(ADDRESS_VARIABLE)?;
    let Some(socket) = addresses.lines().find_map(connect) else {
        let tried = addresses.replace('\n', " or ");
        return Err(Failure::failed(format!("can't reach runner at {tried}; name the hosts in `launcher_args`")));
    };
    send(&socket, &Hello::Hello { protocol: VERSION, token: variable(TOKEN_VARIABLE)? })?;
    let mut points = HashMap::new();
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        let Numbered { id, body } = serde_json::from_str(&line).map_err(Failure::failed)?;
        let body =
            handle(&mut service, &mut points, body).unwrap_or_else(|Failure { status, reason, output, .. }| {
                // Runner attaches what the worker prints to the failure.
                eprint!("{output}");
                // A crash on a device may have corrupted its context.
                Reply::Failure { status: Some(status), reason, restart: status == Status::Crashed }
            });
        send(&socket, &Numbered { id, body })?;
    }
    Ok(())
}

fn connect(address: &str) -> Option<File> {
    let socket: OwnedFd = match address.split_once(':')? {
        ("unix", path) => UnixStream::connect(path).ok()?.into(),
        (_, address) => {
            let socket = TcpStream::connect_timeout(&address.parse().ok()?, Duration::from_secs(3)).ok()?;
            socket.set_nodelay(true).ok().map(|()| socket.into())?
        }
    };
    Some(socket.into())
}

fn handle<S: WorkerService>(
    service: &mut S,
    points: &mut HashMap<String, S::Point>,
    request: Request,
) -> Result<Reply, Failure> {
    match request {
        Request::Prepare { point, settings, .. } => {
            drop(points.insert(point, service.prepare(serde_json::from_value(settings).map_err(Failure::failed)?)?))
        }
        Request::Release { point } => drop(points.remove(&point)),
        Request::Sample { point, warmup, cutoff, .. } => {
            let point = points.get_mut(&point).ok_or_else(|| Failure::failed("the point wasn't prepared"))?;
            let WorkerReading { metrics, iterations, labels, warnings } =
                service.sample(point, warmup, cutoff.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))?;
            return Ok(Reply::Reading { metrics, iterations: Some(iterations), labels, warnings });
        }
    }
    Ok(Reply::Ready)
}

fn send(mut socket: impl Write, message: &impl serde::Serialize) -> Result<(), Failure> {
    let line = serde_json::to_string(message).map_err(Failure::failed)? + "\n";
    socket.write_all(line.as_bytes()).map_err(Failure::failed)
}
