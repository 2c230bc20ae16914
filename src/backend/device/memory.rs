//! Host memory that a kernel's stray write can't silently spread from.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::model::Failure;

/// A multiple of every page size in use.
const GUARD: usize = 1 << 16;
const CANARY: u8 = 0xa5;

/// Bytes between two inaccessible pages, with canaries in the slack on either side.
pub struct Memory {
    mapping: NonNull<u8>,
    mapped: usize,
    offset: usize,
    length: usize,
}

// SAFETY: it owns its mapping, like a `Vec`.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

impl Memory {
    pub fn zeroed(length: usize) -> Result<Self, Failure> {
        static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);
        // Arrays that all start on a page compete for the same cache sets.
        Self::at(
            GUARD + 64 + ALLOCATIONS.fetch_add(1, Ordering::Relaxed) % 12 * (4_096 + 320),
            length,
            libc::MADV_HUGEPAGE,
        )
    }

    /// On ordinary pages, as the MPI benchmarks that users compare with have it.
    #[cfg(feature = "mpi")]
    pub fn page_aligned(length: usize) -> Result<Self, Failure> {
        Self::at(GUARD, length, libc::MADV_NORMAL)
    }

    fn at(offset: usize, length: usize, advice: i32) -> Result<Self, Failure> {
        let mapped = (offset + length + 64).next_multiple_of(GUARD) + GUARD;
        // SAFETY: a fresh private mapping, of which only the inside is made accessible.
        unsafe {
            let start = libc::mmap(
                std::ptr::null_mut(),
                mapped,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            let refused =
                || Failure::unsupported(format!("can't allocate {length} bytes: {}", std::io::Error::last_os_error()));
            let mapping = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED).ok_or_else(refused)?;
            let memory = Self { mapping, mapped, offset, length };
            if !memory.protect(libc::PROT_READ | libc::PROT_WRITE) {
                return Err(refused());
            }
            libc::madvise(start, mapped, advice);
            memory.mend_canaries();
            Ok(memory)
        }
    }

    fn protect(&self, access: i32) -> bool {
        // SAFETY: the range lies within the mapping, and starts on a page.
        unsafe { libc::mprotect(self.mapping.as_ptr().add(GUARD).cast(), self.mapped - 2 * GUARD, access) == 0 }
    }

    /// Makes it read-only, so that a kernel that strays into it crashes.
    pub fn freeze(self) -> Frozen {
        self.protect(libc::PROT_READ);
        Frozen(self)
    }

    /// For kernels, which write through a shared reference.
    pub fn pointer(&self) -> *mut u8 {
        // SAFETY: the offset lies within the mapping.
        unsafe { self.mapping.as_ptr().add(self.offset) }
    }

    /// Tells whether the canaries were overwritten, and puts them back.
    pub fn mend_canaries(&self) -> bool {
        let slack = [GUARD..self.offset, self.offset + self.length..self.mapped - GUARD];
        slack.into_iter().fold(false, |was_overwritten, range| {
            // SAFETY: the slack is accessible, and no reference to the data covers it.
            let bytes = unsafe { std::slice::from_raw_parts_mut(self.mapping.as_ptr().add(range.start), range.len()) };
            let is_overwritten = bytes.iter().any(|byte| *byte != CANARY);
            bytes.fill(CANARY);
            was_overwritten || is_overwritten
        })
    }

    pub fn elements<T: Plain>(&self) -> &[T] {
        // SAFETY: the data is aligned to 64 bytes, and any bits are a `T`.
        unsafe { std::slice::from_raw_parts(self.pointer().cast(), self.length / size_of::<T>()) }
    }

    pub fn elements_mut<T: Plain>(&mut self) -> &mut [T] {
        // SAFETY: as for `elements`.
        unsafe { std::slice::from_raw_parts_mut(self.pointer().cast(), self.length / size_of::<T>()) }
    }
}

impl Deref for Memory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.elements()
    }
}

impl DerefMut for Memory {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.elements_mut()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it owns the mapping.
        unsafe { libc::munmap(self.mapping.as_ptr().cast(), self.mapped) };
    }
}

pub struct Frozen(Memory);

impl Deref for Frozen {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}

/// A number for which any bits are valid.
pub trait Plain: Copy + PartialEq + Send + Sync + std::fmt::Display {
    /// What fills an output before a kernel runs: NaN, or a pattern that is unlikely to be an answer.
    const POISON: Self;

    fn to_f64(self) -> f64;
    fn from_f64(number: f64) -> Self;
    fn is_poison(self) -> bool;
}

macro_rules! plain {
    ($($type:ty = $poison:expr),*) => {$(
        impl Plain for $type {
            const POISON: Self = $poison;

            fn to_f64(self) -> f64 {
                self as f64
            }

            fn from_f64(number: f64) -> Self {
                number as Self
            }

            fn is_poison(self) -> bool {
                self.to_ne_bytes() == Self::POISON.to_ne_bytes()
            }
        }
    )*};
}

plain!(
    f32 = f32::from_bits(0x7fde_dede),
    f64 = f64::from_bits(0x7ffe_dede_dede_dede),
    i8 = 0x5e,
    i16 = 0x5ede,
    i32 = 0x5ede_dede,
    i64 = 0x5ede_dede_dede_dede,
    u8 = 0xde,
    u16 = 0xdede,
    u32 = 0xdede_dede,
    u64 = 0xdede_dede_dede_dede
);

/// Calls a generic function with the Rust type of an element.
macro_rules! with_type {
    ($kind:expr, $function:ident($($argument:expr),*)) => {{
        use $crate::backend::device::protocol::Type;
        match $kind {
            Type::F32 => $function::<f32>($($argument),*),
            Type::F64 => $function::<f64>($($argument),*),
            Type::I8 => $function::<i8>($($argument),*),
            Type::I16 => $function::<i16>($($argument),*),
            Type::I32 | Type::Pass => $function::<i32>($($argument),*),
            Type::I64 => $function::<i64>($($argument),*),
            Type::U8 => $function::<u8>($($argument),*),
            Type::U16 => $function::<u16>($($argument),*),
            Type::U32 => $function::<u32>($($argument),*),
            Type::U64 => $function::<u64>($($argument),*),
        }
    }};
}
pub(crate) use with_type;
