//! MPI's calls on raw addresses, which may be a device's, and on lengths past 2³¹.
//! MPI's errors abort the job, so there are no statuses to check.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use mpi::ffi::{self, MPI_Datatype, MPI_Request, MPI_Status};

/// Keeps the traffic of benchmarks and of their control apart.
#[derive(Debug, Clone, Copy)]
pub enum Tag {
    Data = 1,
    Signal,
    Order,
    Report,
}

const PIECE: usize = 1 << 30;

/// Memory as MPI describes it.
pub struct Span {
    pub address: *mut c_void,
    pub count: c_int,
    pub datatype: MPI_Datatype,
    is_derived: bool,
}

impl Span {
    /// The caller keeps the memory alive for as long as the span is used.
    pub fn new(address: *const u8, bytes: usize) -> Self {
        let address = address.cast_mut().cast();
        // SAFETY: MPI is running, and the arrays have the lengths given.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            if let Ok(count) = c_int::try_from(bytes) {
                return Self { address, count, datatype: byte, is_derived: false };
            }
            let (mut piece, mut datatype) = (byte, byte);
            ffi::MPI_Type_contiguous(PIECE as c_int, byte, &raw mut piece);
            let (counts, starts) =
                ([(bytes / PIECE) as c_int, (bytes % PIECE) as c_int], [0, (bytes / PIECE * PIECE) as ffi::MPI_Aint]);
            ffi::MPI_Type_create_struct(2, counts.as_ptr(), starts.as_ptr(), [piece, byte].as_ptr(), &raw mut datatype);
            ffi::MPI_Type_commit(&raw mut datatype);
            ffi::MPI_Type_free(&raw mut piece);
            Self { address, count: 1, datatype, is_derived: true }
        }
    }

    pub fn of(bytes: &[u8]) -> Self {
        Self::new(bytes.as_ptr(), bytes.len())
    }

    #[inline]
    pub fn send(&self, to: usize, tag: Tag) {
        // SAFETY: here and below, the span's maker keeps its memory alive.
        unsafe {
            ffi::MPI_Send(self.address, self.count, self.datatype, to as c_int, tag as c_int, ffi::RSMPI_COMM_WORLD)
        };
    }

    #[inline]
    pub fn receive(&self, from: usize, tag: Tag) {
        // SAFETY: see `send`.
        unsafe {
            ffi::MPI_Recv(
                self.address,
                self.count,
                self.datatype,
                from as c_int,
                tag as c_int,
                ffi::RSMPI_COMM_WORLD,
                ffi::RSMPI_STATUS_IGNORE,
            )
        };
    }

    #[inline]
    pub fn start_send(&self, to: usize, pending: &mut Pending) {
        // SAFETY: see `send`.
        unsafe {
            ffi::MPI_Isend(
                self.address,
                self.count,
                self.datatype,
                to as c_int,
                Tag::Data as c_int,
                ffi::RSMPI_COMM_WORLD,
                pending.slot(),
            )
        };
    }

    #[inline]
    pub fn start_receive(&self, from: usize, pending: &mut Pending) {
        // SAFETY: see `send`.
        unsafe {
            ffi::MPI_Irecv(
                self.address,
                self.count,
                self.datatype,
                from as c_int,
                Tag::Data as c_int,
                ffi::RSMPI_COMM_WORLD,
                pending.slot(),
            )
        };
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if self.is_derived {
            // SAFETY: it made the type.
            unsafe { ffi::MPI_Type_free(&raw mut self.datatype) };
        }
    }
}

#[derive(Default)]
pub struct Pending(Vec<MPI_Request>);

impl Pending {
    fn slot(&mut self) -> *mut MPI_Request {
        // SAFETY: it is a constant.
        self.0.push_mut(unsafe { ffi::RSMPI_REQUEST_NULL })
    }

    pub fn wait(&mut self) {
        // SAFETY: the requests are live.
        unsafe { ffi::MPI_Waitall(self.0.len() as c_int, self.0.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE) };
        self.0.clear();
    }
}

/// A message of any length, if one has come.
pub fn try_receive(from: usize, tag: Tag) -> Option<Vec<u8>> {
    let (mut has_come, mut status, mut bytes) = (0, MaybeUninit::<MPI_Status>::uninit(), 0);
    // SAFETY: the status is read only after MPI has written it, and the vector only after it is filled.
    unsafe {
        ffi::MPI_Iprobe(from as c_int, tag as c_int, ffi::RSMPI_COMM_WORLD, &raw mut has_come, status.as_mut_ptr());
        (has_come != 0).then(|| {
            ffi::MPI_Get_elements_x(status.as_ptr(), ffi::RSMPI_UINT8_T, &raw mut bytes);
            let mut message = Vec::with_capacity(bytes as usize);
            Span::new(message.as_mut_ptr(), bytes as usize).receive(from, tag);
            message.set_len(bytes as usize);
            message
        })
    }
}

/// Whether MPI says that it takes device pointers. `None` where it can't be asked.
pub fn is_cuda_aware() -> Option<bool> {
    // SAFETY: where the function exists, it has this type.
    unsafe {
        libloading::os::unix::Library::this()
            .get::<unsafe extern "C" fn() -> c_int>("MPIX_Query_cuda_support")
            .ok()
            .map(|query| query() != 0)
    }
}
