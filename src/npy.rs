//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::error::{Error, Result};
use crate::protocol::kernel::Type;

pub struct Npy {
    pub kind: Type,
    pub shape: Vec<u64>,
    is_big_endian: bool,
    is_fortran: bool,
    data: BufReader<File>,
}

impl Npy {
    pub fn open(path: &Path) -> Result<Self> {
        crate::host::fence::check(path)?;
        let unreadable = |error| Error::unreadable(path, error);
        let mut data = BufReader::new(File::open(path).map_err(unreadable)?);
        let header =
            NpyHeader::from_reader(&mut data).map_err(|error| unreadable(error).help("write it with `numpy.save`"))?;
        let odd = || {
            Error::input(format!("{} holds {}", path.display(), header.dtype().descr()))
                .help("save it as 32- or 64-bit floats, or as integers")
        };
        let DType::Plain(form) = header.dtype() else { return Err(odd()) };
        let mut shape = header.shape().to_vec();
        let kind = match (form.type_char(), form.size_field()) {
            (TypeChar::Float, 4) | (TypeChar::Complex, 8) => Type::F32,
            (TypeChar::Float, 8) | (TypeChar::Complex, 16) => Type::F64,
            (TypeChar::Int, bytes @ (1 | 2 | 4 | 8)) => {
                [Type::I8, Type::I16, Type::I32, Type::I64][bytes.ilog2() as usize]
            }
            (TypeChar::Uint | TypeChar::Bool, bytes @ (1 | 2 | 4 | 8)) => {
                [Type::U8, Type::U16, Type::U32, Type::U64][bytes.ilog2() as usize]
            }
            _ => return Err(odd()),
        };
        let is_fortran = header.order() == Order::Fortran;
        if form.type_char() == TypeChar::Complex {
            shape.push(2);
            if is_fortran {
                return Err(odd().help("save complex data in C order"));
            }
        }
        let wanted = shape.iter().fold(kind.bytes() as u64, |product, extent| product.saturating_mul(*extent));
        let present = data
            .get_ref()
            .metadata()
            .map_err(unreadable)?
            .len()
            .saturating_sub(data.stream_position().map_err(unreadable)?);
        if present < wanted {
            return Err(Error::input(format!(
                "{} is cut short: it has {present} of {wanted} bytes of data",
                path.display()
            ))
            .help("save it again"));
        }
        Ok(Self { kind, shape, is_big_endian: form.endianness() == Endianness::Big, is_fortran, data })
    }

    /// Reads the data in C order and this machine's byte order. `target` is exactly its size.
    pub fn read_into(mut self, target: &mut [u8]) -> std::io::Result<()> {
        let width = self.kind.bytes();
        self.data.read_exact(target)?;
        if self.is_big_endian != cfg!(target_endian = "big") {
            target.chunks_mut(width).for_each(<[u8]>::reverse);
        }
        if self.is_fortran {
            let stored = target.to_vec();
            for (index, element) in target.chunks_mut(width).enumerate() {
                let (mut rest, mut place) = (index as u64, 0);
                for extent in self.shape.iter().rev() {
                    (place, rest) = (place * extent + rest % extent, rest / extent);
                }
                element.copy_from_slice(&stored[place as usize * width..][..width]);
            }
        }
        Ok(())
    }
}
