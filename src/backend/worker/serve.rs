//! The worker's side of the protocol.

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

pub trait Service {
    type Settings: DeserializeOwned;
    type Point;

    fn prepare(&mut self, settings: Self::Settings) -> Result<Self::Point, Failure>;

    fn sample(
        &mut self,
        _point: &mut Self::Point,
        _warmup: bool,
        _cutoff: Option<Duration>,
    ) -> Result<Measured, Failure> {
        Err(Failure::failed("this worker takes no samples"))
    }
}

#[derive(Default)]
pub struct Measured {
    pub metrics: Metrics,
    pub iterations: u64,
    pub labels: indexmap::IndexMap<String, String>,
    pub warnings: Vec<String>,
}

/// Answers requests until runner closes the socket.
pub fn serve<S: Service>(mut service: S) -> Result<(), Failure> {
    let variable = |name| {
        std::env::var(name).map_err(|_| Failure::failed(format!("{name} is not set: workers are started by runner")))
    };
    let addresses = variable(ADDRESS_VARIABLE)?;
    let unreachable = || {
        Failure::failed(format!(
            "can't reach runner at {}; name the hosts in `launcher_args`",
            addresses.replace('\n', " or ")
        ))
    };
    let socket = addresses.lines().find_map(connect).ok_or_else(unreachable)?;
    send(&socket, &Hello::Hello { protocol: VERSION, token: variable(TOKEN_VARIABLE)? })?;
    let mut points = HashMap::new();
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        let Numbered { id, body } = serde_json::from_str(&line).map_err(Failure::failed)?;
        let body = answer(&mut service, &mut points, body).unwrap_or_else(|failure| {
            eprint!("{}", failure.output);
            // After a fault on a device, its context can't be trusted.
            Reply::Failure {
                restart: failure.status == Status::Crashed,
                status: Some(failure.status),
                reason: failure.reason,
            }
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

fn answer<S: Service>(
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
            let Measured { metrics, iterations, labels, warnings } =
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
