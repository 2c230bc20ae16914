//! Reads NumPy's `.npy` files, which give a kernel its initial data or its expected result.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::backend::device::protocol::ElementType;
use crate::model::{Error, Result};

/// An open file whose header has been read and checked. Complex numbers appear as a last dimension of two floats.
pub struct Npy {
    pub kind: ElementType,
    pub shape: Vec<u64>,
    is_big_endian: bool,
    is_fortran: bool,
    data: BufReader<File>,
}

/// Parses the header after checking that it is safe to. The parser's time doubles with each nested bracket, and it
/// allocates whatever length the file claims, so a damaged file could hang runner or exhaust its memory.
fn read_header(file: &mut BufReader<File>) -> io::Result<NpyHeader> {
    const MAX_BRACKETS: usize = 6;
    // The header must fit in the reader's buffer, which is several times what NumPy writes for an array of numbers.
    // Its length follows the magic string and the version: two bytes in version 1, and four in later ones.
    let text = match file.fill_buf()? {
        [0x93, _, _, _, _, _, 1, _, a, b, rest @ ..] => rest.get(..u16::from_le_bytes([*a, *b]).into()),
        [0x93, _, _, _, _, _, _, _, a, b, c, d, rest @ ..] => rest.get(..u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => None,
    };
    match text {
        Some(text) if text.iter().filter(|byte| b"([{".contains(byte)).count() <= MAX_BRACKETS => {
            NpyHeader::from_reader(file)
        }
        _ => Err(io::Error::other("it has no header of a plain array")),
    }
}

impl Npy {
    pub fn open(path: &Path) -> Result<Self> {
        crate::host::allowlist::check(path)?;
        let unreadable = |error| Error::unreadable(path, error);
        let mut data = BufReader::new(File::open(path).map_err(unreadable)?);
        let header = read_header(&mut data).map_err(|error| unreadable(error).help("write it with `numpy.save`"))?;
        let unsupported = || {
            Error::input(format!("{} holds {}", path.display(), header.dtype().descr()))
                .help("save it as 16-, 32- or 64-bit floats, or as integers")
        };
        let DType::Plain(dtype) = header.dtype() else { return Err(unsupported()) };
        let mut shape = header.shape().to_vec();
        let kind = match (dtype.type_char(), dtype.size_field()) {
            (TypeChar::Float, 2) => ElementType::F16,
            // NumPy has no bfloat16 of its own, and saves that of the package ml_dtypes as two raw bytes.
            (TypeChar::RawData, 2) => ElementType::Bf16,
            (TypeChar::Float, 4) | (TypeChar::Complex, 8) => ElementType::F32,
            (TypeChar::Float, 8) | (TypeChar::Complex, 16) => ElementType::F64,
            (TypeChar::Int, bytes @ (1 | 2 | 4 | 8)) => {
                [ElementType::I8, ElementType::I16, ElementType::I32, ElementType::I64][bytes.ilog2() as usize]
            }
            (TypeChar::Uint | TypeChar::Bool, bytes @ (1 | 2 | 4 | 8)) => {
                [ElementType::U8, ElementType::U16, ElementType::U32, ElementType::U64][bytes.ilog2() as usize]
            }
            _ => return Err(unsupported()),
        };
        let is_fortran = header.order() == Order::Fortran;
        if dtype.type_char() == TypeChar::Complex {
            shape.push(2);
            if is_fortran {
                return Err(unsupported().help("save complex data in C order"));
            }
        }
        let needed = shape.iter().fold(kind.bytes() as u64, |product, extent| product.saturating_mul(*extent));
        let file_bytes = data.get_ref().metadata().map_err(unreadable)?.len();
        let present = file_bytes.saturating_sub(data.stream_position().map_err(unreadable)?);
        if present < needed {
            let message = format!("{} is cut short: it has {present} of {needed} bytes of data", path.display());
            return Err(Error::input(message).help("save it again"));
        }
        Ok(Self { kind, shape, is_big_endian: dtype.endianness() == Endianness::Big, is_fortran, data })
    }

    /// Reads the data into `target`, which must be exactly its size, in C order and this machine's byte order.
    pub fn read_into(mut self, target: &mut [u8]) -> io::Result<()> {
        let width = self.kind.bytes();
        self.data.read_exact(target)?;
        if self.is_big_endian != cfg!(target_endian = "big") {
            target.chunks_mut(width).for_each(<[u8]>::reverse);
        }
        if self.is_fortran {
            let stored = target.to_vec();
            for (index, element) in target.chunks_mut(width).enumerate() {
                let (mut rest, mut position) = (index as u64, 0);
                for extent in self.shape.iter().rev() {
                    (position, rest) = (position * extent + rest % extent, rest / extent);
                }
                element.copy_from_slice(&stored[position as usize * width..][..width]);
            }
        }
        Ok(())
    }
}
