//! Host memory that detects a kernel's out-of-bounds writes.
//!
//! Each allocation is a mapping of its own, laid out as `guard | canaries | data | canaries | guard`. A write just
//! outside the data overwrites canary bytes, which can be checked afterwards. A write further out hits an inaccessible
//! guard and crashes the worker.

use std::ops::{Deref, DerefMut, Range};
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

use super::interface::CANARIES;
use crate::model::{Failure, Status};

/// The size of a guard, which is a multiple of every page size in use.
const GUARD_BYTES: usize = 1 << 16;

/// An owned byte array that is aligned to 64 bytes. As with a `Vec`, every write needs `&mut self`.
pub struct Memory {
    mapping: *mut u8,
    mapping_bytes: usize,
    /// Where the data lies in the mapping.
    data: Range<usize>,
}

// SAFETY: it is the only owner of its mapping, which isn't tied to a thread.
unsafe impl Send for Memory {}
// SAFETY: a shared reference only allows reading. The canaries and the writable pointer both need `&mut self`.
unsafe impl Sync for Memory {}

impl Memory {
    /// Allocates zeroed memory, on huge pages where possible.
    pub fn zeroed(length: usize) -> Result<Self, Failure> {
        static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
        // Arrays that all start on a page boundary compete for the same cache sets, so their starts are staggered.
        let stagger = ALLOCATIONS.fetch_add(1, Ordering::Relaxed) % 12 * (4_096 + 320);
        Self::map(GUARD_BYTES + 64 + stagger, length, libc::MADV_HUGEPAGE)
    }

    /// Allocates zeroed, page-aligned memory on ordinary pages, as the MPI benchmarks that users compare with do.
    #[cfg(feature = "mpi")]
    pub fn page_aligned(length: usize) -> Result<Self, Failure> {
        Self::map(GUARD_BYTES, length, libc::MADV_NORMAL)
    }

    fn map(offset: usize, length: usize, advice: i32) -> Result<Self, Failure> {
        let mapping_bytes = (offset + length + 64).next_multiple_of(GUARD_BYTES) + GUARD_BYTES;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps no memory that is in use.
        let start = unsafe { libc::mmap(ptr::null_mut(), mapping_bytes, libc::PROT_NONE, flags, -1, 0) };
        let failure = || {
            Failure::new(Status::Lost, format!("can't allocate {length} bytes: {}", std::io::Error::last_os_error()))
        };
        if start == libc::MAP_FAILED {
            return Err(failure());
        }
        let mut memory = Self { mapping: start.cast(), mapping_bytes, data: offset..offset + length };
        if !memory.protect(libc::PROT_READ | libc::PROT_WRITE) {
            return Err(failure());
        }
        // SAFETY: the range is this mapping, and the advice doesn't change its content.
        unsafe { libc::madvise(start, mapping_bytes, advice) };
        memory.reset_canaries();
        Ok(memory)
    }

    /// Sets the access rights of everything between the guards, and returns whether that worked.
    fn protect(&mut self, access: i32) -> bool {
        let inside = self.part(GUARD_BYTES..self.mapping_bytes - GUARD_BYTES);
        // SAFETY: the range lies within the mapping and starts on a page, and nothing borrows it.
        unsafe { libc::mprotect(inside.cast(), inside.len(), access) == 0 }
    }

    fn part(&self, range: Range<usize>) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.mapping.wrapping_add(range.start), range.len())
    }

    /// Write-protects the memory, so that a kernel that writes to it by mistake crashes.
    pub fn into_read_only(mut self) -> ReadOnlyMemory {
        self.protect(libc::PROT_READ);
        ReadOnlyMemory(self)
    }

    /// A pointer through which foreign code can write the data. It stays valid until the memory is dropped, but must
    /// not be used while a slice of the data is alive.
    pub fn as_raw(&mut self) -> *mut [u8] {
        self.part(self.data.clone())
    }

    /// Rewrites the canaries, and returns whether any had been overwritten.
    pub fn reset_canaries(&mut self) -> bool {
        let mut was_overwritten = false;
        for range in [GUARD_BYTES..self.data.start, self.data.end..self.mapping_bytes - GUARD_BYTES] {
            // SAFETY: the range lies between the guards, so it is writable, and `&mut self` makes access exclusive.
            let canaries = unsafe { &mut *self.part(range) };
            was_overwritten |= canaries.chunks(CANARIES.len()).any(|chunk| *chunk != CANARIES[..chunk.len()]);
            canaries.fill(CANARIES[0]);
        }
        was_overwritten
    }

    /// The data as numbers. Its length must be a multiple of their size.
    pub fn elements<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    pub fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the data is readable and initialised, and safe code can't write it while `self` is borrowed.
        unsafe { &*self.part(self.data.clone()) }
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: access is exclusive. The data is writable, because `ReadOnlyMemory` never gives out `&mut Memory`.
        unsafe { &mut *self.as_raw() }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it owns the mapping, and nothing borrows it any more.
        unsafe { libc::munmap(self.mapping.cast(), self.mapping_bytes) };
    }
}

/// Memory whose pages are write-protected.
pub struct ReadOnlyMemory(Memory);

impl Deref for ReadOnlyMemory {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}
