//! Point-to-point MPI calls on raw addresses. The `mpi` crate's safe interface can't take a device pointer, or a length
//! beyond 2³¹. An MPI error aborts the job, so there are no return codes to check.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use mpi::ffi::{self, MPI_Datatype, MPI_Request, MPI_Status, RSMPI_COMM_WORLD as WORLD};
use runner::internal::Api;

/// MPI tags, which keep a benchmark's messages apart from the control messages.
#[derive(Debug, Clone, Copy)]
pub enum Tag {
    Data = 1,
    /// An acknowledgement, or the end of a channel.
    Signal,
    Request,
    Report,
}

/// MPI counts are `int`s, so a larger region is described by a derived datatype, made of blocks of this size.
const BLOCK_BYTES: usize = 1 << 30;

/// A range of host or device memory, as MPI's calls take it.
///
/// It doesn't borrow the memory. Whoever makes one must keep the memory alive, and writable if it is received into,
/// until every transfer is complete. The `unsafe` calls below rely on that.
pub struct Region {
    pub address: *mut c_void,
    pub count: c_int,
    pub datatype: MPI_Datatype,
    is_derived: bool,
}

impl Region {
    pub fn new(address: *const u8, bytes: usize) -> Self {
        let address = address.cast_mut().cast();
        // SAFETY: MPI is initialised, and the arrays have the lengths given.
        unsafe {
            let byte = ffi::RSMPI_UINT8_T;
            if let Ok(count) = c_int::try_from(bytes) {
                return Self { address, count, datatype: byte, is_derived: false };
            }
            let (mut block, mut datatype) = (byte, byte);
            ffi::MPI_Type_contiguous(BLOCK_BYTES as c_int, byte, &raw mut block);
            let (blocks, rest) = (bytes / BLOCK_BYTES, bytes % BLOCK_BYTES);
            let (counts, starts) = ([blocks as c_int, rest as c_int], [0, (bytes - rest) as ffi::MPI_Aint]);
            ffi::MPI_Type_create_struct(2, counts.as_ptr(), starts.as_ptr(), [block, byte].as_ptr(), &raw mut datatype);
            ffi::MPI_Type_commit(&raw mut datatype);
            ffi::MPI_Type_free(&raw mut block);
            Self { address, count: 1, datatype, is_derived: true }
        }
    }

    /// A region to send from.
    pub fn of(bytes: &[u8]) -> Self {
        Self::new(bytes.as_ptr(), bytes.len())
    }

    #[inline]
    pub fn send(&self, to: usize, tag: Tag) {
        // SAFETY: see `Region`.
        unsafe { ffi::MPI_Send(self.address, self.count, self.datatype, to as c_int, tag as c_int, WORLD) };
    }

    #[inline]
    pub fn receive(&self, from: usize, tag: Tag) {
        let (from, tag) = (from as c_int, tag as c_int);
        // SAFETY: see `Region`.
        unsafe { ffi::MPI_Recv(self.address, self.count, self.datatype, from, tag, WORLD, ffi::RSMPI_STATUS_IGNORE) };
    }

    /// Starts sending data. The transfer is complete when `pending` has been waited for.
    #[inline]
    pub fn start_send(&self, to: usize, pending: &mut PendingTransfers) {
        let (to, tag) = (to as c_int, Tag::Data as c_int);
        // SAFETY: see `Region`.
        unsafe { ffi::MPI_Isend(self.address, self.count, self.datatype, to, tag, WORLD, pending.add()) };
    }

    #[inline]
    pub fn start_receive(&self, from: usize, pending: &mut PendingTransfers) {
        let (from, tag) = (from as c_int, Tag::Data as c_int);
        // SAFETY: see `Region`.
        unsafe { ffi::MPI_Irecv(self.address, self.count, self.datatype, from, tag, WORLD, pending.add()) };
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if self.is_derived {
            // SAFETY: this region created the datatype.
            unsafe { ffi::MPI_Type_free(&raw mut self.datatype) };
        }
    }
}

/// Non-blocking transfers that have been started and not yet waited for.
#[derive(Default)]
pub struct PendingTransfers(Vec<MPI_Request>);

impl PendingTransfers {
    /// Adds a request for MPI to fill in.
    fn add(&mut self) -> *mut MPI_Request {
        // SAFETY: the static is a constant.
        self.0.push_mut(unsafe { ffi::RSMPI_REQUEST_NULL })
    }

    pub fn wait(&mut self) {
        // SAFETY: MPI filled in each request, and none has been waited for.
        unsafe { ffi::MPI_Waitall(self.0.len() as c_int, self.0.as_mut_ptr(), ffi::RSMPI_STATUSES_IGNORE) };
        self.0.clear();
    }
}

/// Waits until every rank has called this.
pub fn barrier() {
    // SAFETY: MPI is initialised.
    unsafe { ffi::MPI_Barrier(WORLD) };
}

/// Receives a message of any length, if one has arrived.
pub fn try_receive(from: usize, tag: Tag) -> Option<Vec<u8>> {
    let (mut has_arrived, mut status, mut bytes) = (0, MaybeUninit::<MPI_Status>::uninit(), 0);
    // SAFETY: the status is read only after MPI has written it, and the vector's length is set only once it is filled.
    unsafe {
        ffi::MPI_Iprobe(from as c_int, tag as c_int, WORLD, &raw mut has_arrived, status.as_mut_ptr());
        (has_arrived != 0).then(|| {
            ffi::MPI_Get_elements_x(status.as_ptr(), ffi::RSMPI_UINT8_T, &raw mut bytes);
            let mut message = Vec::with_capacity(bytes as usize);
            Region::new(message.as_mut_ptr(), bytes as usize).receive(from, tag);
            message.set_len(bytes as usize);
            message
        })
    }
}

/// Asks MPI whether it accepts an API's device pointers. Returns `None` if it lacks the extension that answers this.
pub fn query_gpu_support(api: Api) -> Option<bool> {
    // For AMD's GPUs, Open MPI and MPICH have different names.
    let names: &[&str] = match api {
        Api::Hip => &["MPIX_Query_rocm_support", "MPIX_Query_hip_support"],
        _ => &["MPIX_Query_cuda_support"],
    };
    let program = libloading::os::unix::Library::this();
    // SAFETY: in every MPI that has one of these functions, it has this type.
    let ask = |name: &&str| unsafe { program.get::<unsafe extern "C" fn() -> c_int>(*name).ok().map(|query| query()) };
    names.iter().find_map(ask).map(|answer| answer != 0)
}
